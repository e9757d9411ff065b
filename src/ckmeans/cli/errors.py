"""The command line's exception, and the conversion of other exceptions to one-line messages."""

from collections.abc import Iterator
from contextlib import contextmanager

from ckmeans._errors import RESCALE_REMEDY, InputError

_CLI_PACKAGES = "PIL chardet lxml polars python_calamine scipy tqdm xlsxwriter"
_EXTRA_BY_PACKAGE = {"matplotlib": "plot"} | dict.fromkeys(_CLI_PACKAGES.split(), "cli")

_OPTION_BY_PARAMETER = {
    "effort": "--effort",
    "ks": "-k",
    "metric": "--metric",
    "n_clusters": "-k",
    "outlier_std": "--outlier-std",
    "random_state": "--seed",
    "sample_weight": "--weights",
    "size_max": "--size-max",
    "size_min": "--size-min",
    "trim": "--trim",
}


class UsageError(Exception):
    """An invalid option or input file. Its message is printed without a traceback."""


def format_error(error: Exception) -> str:
    """Return the message for `error`. Re-raise a failed import that no extra provides."""
    if isinstance(error, ModuleNotFoundError):
        package = (error.name or "").partition(".")[0]
        if package not in _EXTRA_BY_PACKAGE:
            raise error
        extra = _EXTRA_BY_PACKAGE[package]
        return (
            f"{package} is not installed. It is part of the {extra} extra: "
            f'in a clone of ckmeans, run pip install ".[{extra}]".'
        )
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}".strip()
    return str(error)


def format_polars_error(error: BaseException) -> str:
    """Return the first line of the message; Polars appends advice about its own API."""
    return str(error).partition("\n")[0]


def format_input_error(error: InputError, source_name: str) -> str:
    """Return the message with an option for the parameter, or with `source_name` for X."""
    subject = _OPTION_BY_PARAMETER.get(error.parameter, error.parameter)
    subject = source_name if error.parameter == "X" else subject
    subject = subject if error.value is None else f"{subject} {error.value}"
    # Other remedies are written for the Python interface.
    remedy = "Fit with --scale standard." if error.remedy == RESCALE_REMEDY else ""
    return error.format_message(subject, remedy)


@contextmanager
def translate_library_errors(source_name: str) -> Iterator[None]:
    """Convert a ValueError of the library to a UsageError."""
    try:
        yield
    except InputError as error:
        raise UsageError(format_input_error(error, source_name)) from None
    except ValueError as error:
        raise UsageError(str(error)) from None
