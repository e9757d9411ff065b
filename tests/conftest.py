import os

import pytest
from hypothesis import HealthCheck, settings

from ckmeans._core.system import get_instruction_set, list_instruction_sets, set_instruction_set

# Seeded and quick. CKMEANS_TEST_EXAMPLES=2000 searches for longer.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("CKMEANS_TEST_EXAMPLES", "40")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=list_instruction_sets())
def isa(request):
    """Run the test on each instruction set that this machine has."""
    before = get_instruction_set()
    set_instruction_set(request.param)
    yield request.param
    set_instruction_set(before)
