"""The layout of the test suite, and the configuration files that name its paths."""

import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", ["pyproject.toml", ".ci/arm", ".ci/distributions"])
def test_configured_test_paths_exist(name):
    paths = re.findall(r"\btests/[\w/.]+", (ROOT / name).read_text("utf-8"))
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_test_file_names_are_unique():
    """pytest imports each test file as a top-level module."""
    counts = Counter(path.name for path in (ROOT / "tests").rglob("test_*.py"))
    assert [name for name, count in counts.items() if count > 1] == []


def test_this_directory_does_not_shadow_the_packaging_distribution():
    """tests/ is on `sys.path`, so with an `__init__.py` this directory would take precedence."""
    assert not Path(__file__).with_name("__init__.py").exists()
