"""The choice of instruction set."""

import os
import subprocess
import sys

import pytest

from ckmeans._core.system import select_instruction_set


def test_ckmeans_isa_limits_the_instruction_set():
    code = "from ckmeans._core.system import get_instruction_set; print(get_instruction_set())"
    environment = os.environ | {"CKMEANS_ISA": "portable"}
    output = subprocess.check_output(
        [sys.executable, "-c", code], text=True, timeout=120, env=environment
    )
    assert output == "portable\n"


def test_an_unknown_instruction_set_is_rejected():
    with pytest.raises(ValueError, match="CKMEANS_ISA"):
        select_instruction_set("sse")
