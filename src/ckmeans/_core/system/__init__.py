"""Threads, scratch memory and the choice of instruction set."""

from ckmeans._core.native import (
    ThreadPool,
    get_instruction_set,
    list_instruction_sets,
    run_in_blocks,
    select_instruction_set,
    set_instruction_set,
)
from ckmeans._core.system.allocator import raise_trim_threshold

__all__ = [
    "ThreadPool",
    "get_instruction_set",
    "list_instruction_sets",
    "run_in_blocks",
    "select_instruction_set",
    "set_instruction_set",
]

raise_trim_threshold()
