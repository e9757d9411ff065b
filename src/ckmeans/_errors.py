"""The error for invalid input, and the checks of scalar parameters that raise it."""

import math
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

RESCALE_REMEDY = "Rescale X."


class InputError(ValueError):
    """An invalid argument. The command line formats its own message from the fields.

    The message is "<parameter>[=<value>] <problem>. <remedy>". In `problem`, "{row}" stands for
    `row_index`, so that the index within a block can be converted to one within the whole input.
    """

    def __init__(
        self,
        parameter: str,
        problem: str,
        remedy: str = "",
        value: Any = None,
        row_index: int | None = None,
    ) -> None:
        self.parameter, self.problem, self.remedy = parameter, problem, remedy
        self.value, self.row_index = value, row_index
        subject = parameter if value is None else f"{parameter}={value!r}"
        super().__init__(self.format_message(subject, remedy))

    def __reduce__(self) -> tuple[Any, ...]:
        return InputError, (self.parameter, self.problem, self.remedy, self.value, self.row_index)

    def format_message(self, subject: str, remedy: str) -> str:
        """Return the message with `subject` in place of the parameter and its value."""
        problem = self.problem
        if self.row_index is not None:
            problem = problem.replace("{row}", str(self.row_index))
        return f"{subject} {problem}. {remedy}".rstrip()


class EmptyColumnError(InputError):
    """A column of X has no value. `column` is its index, or its name once that is known."""

    def __init__(self, column: Any) -> None:
        self.column = column
        problem = (
            f"has no value in column {column!r}: it is missing in every row of positive weight"
        )
        super().__init__("X", problem, "Drop that column.")

    def __reduce__(self) -> tuple[Any, ...]:
        return EmptyColumnError, (self.column,)


@contextmanager
def offset_row_errors(start: float, block_index: int = 0) -> Iterator[None]:
    """Add `start` to the row index of an `InputError`. If it is NaN, name the block instead."""
    try:
        yield
    except InputError as error:
        problem, row_index = error.problem, error.row_index
        if row_index is None:
            raise
        if math.isnan(start):
            problem = problem.replace("{row}", f"{{row}} of chunk {block_index}")
        else:
            row_index += int(start)
        raise InputError(error.parameter, problem, error.remedy, error.value, row_index) from None


def check_integer(name: str, value: Any, minimum: int) -> int:
    """Return `value` as an `int` that fits a `Py_ssize_t`."""
    if type(value) is not int and (not isinstance(value, Integral) or isinstance(value, bool)):
        raise InputError(name, f"must be an integer of at least {minimum}, not {value!r}")
    if value < minimum:
        raise InputError(name, f"must be at least {minimum}, not {value!r}")
    return min(int(value), sys.maxsize - 1)


def check_real(name: str, value: Any, minimum: float, upper_limit: float = math.inf) -> float:
    """Return `value` as a `float` in [minimum, upper_limit)."""
    if not (isinstance(value, (float, int, Real)) and minimum <= float(value) < upper_limit):
        raise InputError(name, f"must be a number in [{minimum}, {upper_limit}), not {value!r}")
    return float(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return `value`, which must be one of `choices`."""
    if not (isinstance(value, str) and value in choices):
        raise InputError(name, f"must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value
