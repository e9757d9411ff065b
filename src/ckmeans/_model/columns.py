"""The columns of a table that are a model's features, and the matching of their names."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ckmeans._types import Floats


def normalize_name(name: str) -> str:
    """Return a key for comparing column names: NFKC, case-folded, without spaces, `_` or `-`."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


class NameIndex:
    """Finds a column by its exact name, else by a normalized name that only it has."""

    def __init__(self, names: Sequence[str]) -> None:
        self._indices = {name: index for index, name in enumerate(names)}
        self._normalized_indices: dict[str, int | None] = {}
        for index, key in enumerate(map(normalize_name, names)):
            self._normalized_indices[key] = None if key in self._normalized_indices else index

    def find(self, name: str) -> int | None:
        if name in self._indices:
            return self._indices[name]
        return self._normalized_indices.get(normalize_name(name))


def normalize_category(value: Any) -> str:
    """Return a key under which 1, 1.0 and "1" are equal, as are "Male" and " male"."""
    text = unicodedata.normalize("NFKC", str(value)).strip().casefold()
    return re.sub(r"^(-?[0-9]+)\.0+$", r"\1", text)


@dataclass(frozen=True)
class FeatureColumn:
    """One column of a table: a number, a vector of numbers, a category, or free text."""

    name: str
    unit: str | None = None  # a currency symbol or "%"; "" for no unit; None if unknown
    vector_length: int | None = None
    categories: Sequence[str] | None = None  # a category's index is its code

    @property
    def feature_names(self) -> list[str]:
        if self.vector_length is None:
            return [self.name]
        return [f"{self.name}[{index}]" for index in range(self.vector_length)]


def encode_categories(values: Iterable[Any], categories: Sequence[str]) -> Floats:
    """Return each value's index in `categories`, or their count if it is absent. None gives NaN."""
    codes = {normalize_category(name): code for code, name in enumerate(categories)}
    encode = functools.cache(lambda value: codes.get(normalize_category(value), len(codes)))
    return np.array([np.nan if value is None else encode(value) for value in values], float)
