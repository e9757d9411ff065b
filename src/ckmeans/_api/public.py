"""Pickling by public name, so that the private module of a class can move.

A class keeps its true `__module__`, which `inspect.getsource` needs. Its instances are pickled as a
call of `ckmeans._create_instance` with its name.
"""

import sys
from typing import Any

_PACKAGE_NAME = "ckmeans"


def _create_instance(class_name: str, *arguments: Any) -> Any:
    """Return an instance without state. Pickles name this function, so it must never change."""
    cls = getattr(sys.modules[_PACKAGE_NAME], class_name)
    return cls.__new__(cls, *arguments)


_create_instance.__module__ = _PACKAGE_NAME


def pickle_by_public_name[T](cls: type[T]) -> type[T]:
    """Decorate a class that `ckmeans` exports. A user's subclass is pickled as usual."""

    def reduce_instance(self: T, protocol: int) -> Any:
        reduction: Any = object.__reduce_ex__(self, max(protocol, 2))
        function, (_, *arguments), *state = reduction
        if type(self) is not cls:
            return function, (type(self), *arguments), *state
        return _create_instance, (cls.__name__, *arguments), *state

    cls.__reduce_ex__ = reduce_instance  # type: ignore[assignment, method-assign]
    return cls
