"""The blocks of a distance matrix that the user supplies, or that scikit-learn computes."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
lazy from sklearn.metrics import pairwise_distances_chunked

from ckmeans._data.dense import is_sparse
from ckmeans._data.disk_array import iter_spans
from ckmeans._data.protocols import RandomAccessSource
from ckmeans._errors import InputError
from ckmeans._metrics.registry import METRICS
from ckmeans._types import Floats, Indices

PRECOMPUTED = "precomputed"
_BLOCK_VALUES = 1 << 19
_WORKING_MEMORY = 32  # scikit-learn's, in MiB
_MAX_DIAGONAL_EPSILONS = 100  # as in scikit-learn


def _check_distances(
    block: Floats, row_indices: Indices, column_indices: Indices, name: str
) -> None:
    if not (block.min() >= 0 and block.max() < np.inf):
        row, column = np.argwhere(~((block >= 0) & (block < np.inf)))[0]
        raise InputError(
            "X",
            f"gives a distance of {block[row, column]} between rows {row_indices[row]} and "
            f"{column_indices[column]} under metric={name!r}",
            "Each distance must be finite and not negative.",
        )


def iter_precomputed_blocks(source: RandomAccessSource, indices: Indices) -> Iterator[Floats]:
    """Yield the distances among the rows of `indices`."""
    if source.n_samples != source.n_features:
        raise InputError(
            "X",
            f"must be square under metric={PRECOMPUTED!r}, "
            f"but has shape ({source.n_samples}, {source.n_features})",
        )
    tolerance = _MAX_DIAGONAL_EPSILONS * np.finfo(source.compute_dtype).eps
    for span in iter_spans(len(indices), 1 + _BLOCK_VALUES // source.n_features):
        block = source.copy_rows(indices[span])
        block = np.asarray(block.toarray() if is_sparse(block) else block, source.compute_dtype)
        block = block if len(indices) == source.n_features else block.take(indices, axis=1)
        diagonal = block.diagonal(span.start)
        if (np.abs(diagonal) > tolerance).any():
            row = np.abs(diagonal).argmax()
            raise InputError(
                "X",
                f"must have a zero diagonal under metric={PRECOMPUTED!r}, "
                f"but has {diagonal[row]} in row {indices[span][row]}",
                "Pass distances, not similarities.",
            )
        np.fill_diagonal(block[:, span], 0)
        _check_distances(block, indices[span], indices, PRECOMPUTED)
        yield block


def iter_sklearn_blocks(
    source: RandomAccessSource, indices: Indices, metric: str, options: dict[str, Any]
) -> Iterator[Floats]:
    """Yield the distances among the rows of `indices`. scikit-learn validates `metric`."""
    if find_spec("sklearn") is None:
        names = ", ".join(map(repr, [*METRICS, PRECOMPUTED]))
        raise InputError(
            "metric", "needs scikit-learn", f"Install it, or use one of {names}.", metric
        )
    options, start = {"working_memory": _WORKING_MEMORY} | options, 0
    for block in pairwise_distances_chunked(source.copy_rows(indices), metric=metric, **options):
        np.maximum(block, 0, out=block)  # some metrics round below 0
        _check_distances(block, indices[start:], indices, metric)
        start += len(block)
        yield block
