"""The base class of the estimators, and scikit-learn's conventions for errors and warnings.

Importing this module does not import scikit-learn, which takes most of a second.
"""

import inspect
import sys
import warnings
from importlib.util import find_spec
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_MAX_LISTED_NAMES = 5  # in an error message, as in scikit-learn's
_uses_sklearn = True


class MinimalEstimator:
    """Replaces `SklearnEstimator` where scikit-learn is not installed."""

    def __init_subclass__(cls, auto_wrap_output_keys: None = None) -> None:
        """Accept scikit-learn's class argument."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments, by name."""
        return {name: getattr(self, name) for name in sorted(get_default_parameters(type(self)))}

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments. They take effect at the next fit."""
        valid = sorted(get_default_parameters(type(self)))
        for name in params:
            if name not in valid:
                raise ValueError(
                    f"Invalid parameter {name!r} for {self!r}. Valid parameters are: {valid}."
                )
        for name, value in params.items():
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        defaults = get_default_parameters(type(self))
        changed = (
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(defaults[name])
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def transform(self, X: Any) -> Any:
        return self._transform(X)

    def _transform(self, X: Any, lazy_columns: list[str] | None = None) -> Any:
        """Return the distances as an array; or for X on Dask, as a frame with `lazy_columns`."""
        raise NotImplementedError


def get_default_parameters(cls: type[Any]) -> dict[str, Any]:
    """Return the default of each argument of the constructor of `cls`."""
    parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]
    return {p.name: p.default for p in parameters if p.kind is not p.VAR_KEYWORD}


def skip_sklearn_import() -> None:
    """Make estimators that are not yet loaded use `MinimalEstimator`, as the command line does."""
    global _uses_sklearn
    _uses_sklearn = sys.modules.get("sklearn") is not None


def is_sklearn_used() -> bool:
    return _uses_sklearn and find_spec("sklearn") is not None


class _NotFittedError(ValueError, AttributeError):
    """Replaces scikit-learn's NotFittedError where that is not imported."""


def get_not_fitted_error() -> type[Exception]:
    return getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", _NotFittedError)


def get_convergence_warning() -> type[Warning]:
    """Return scikit-learn's class if it is imported, as it is in a program that filters it."""
    return getattr(sys.modules.get("sklearn.exceptions"), "ConvergenceWarning", UserWarning)


def _format_names(title: str, names: set[str]) -> str:
    shown = sorted(names)[:_MAX_LISTED_NAMES] + ["..."] * (len(names) > _MAX_LISTED_NAMES)
    return f"{title}:\n" + "".join(f"- {name}\n" for name in shown) if names else ""


def check_features(
    estimator: Any, names: NDArray[np.object_] | None, count: int, expected_count: int
) -> None:
    """Raise if the columns are not those of the fit. Programs match these messages."""
    owner, fitted = type(estimator).__name__, vars(estimator).get("feature_names_in_")
    if fitted is None and names is not None:
        warnings.warn(
            f"X has feature names, but {owner} was fitted without feature names", stacklevel=4
        )
    elif fitted is not None and names is None:
        warnings.warn(
            f"X does not have valid feature names, but {owner} was fitted with feature names",
            stacklevel=4,
        )
    elif fitted is not None and names is not None and list(fitted) != list(names):
        differences = _format_names("Feature names unseen at fit time", {*names} - {*fitted})
        differences += _format_names(
            "Feature names seen at fit time, yet now missing", {*fitted} - {*names}
        )
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            + (differences or "Feature names must be in the same order as they were in fit.\n")
        )
    if count != expected_count:
        raise ValueError(
            f"X has {count} features, but {owner} is expecting {expected_count} features as input."
        )
