"""Choosing the number of clusters."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ckmeans._algorithms.selection.criteria import CALINSKI_HARABASZ, CRITERIA, SILHOUETTE
from ckmeans._algorithms.selection.search import INITIAL_MAX_K, KSearchResult, search_k
from ckmeans._api.base import set_fit_result, warn_of_empty_clusters
from ckmeans._api.kmeans import KMeans
from ckmeans._api.metric import check_coordinate_order, resolve_metric
from ckmeans._api.parameters import (
    check_trim,
    create_fit_context,
    name_empty_column,
    open_training_rows,
)
from ckmeans._api.public import pickle_by_public_name
from ckmeans._api.random_state import create_generator
from ckmeans._api.tables import Table, format_html_table, format_text_table
from ckmeans._data.frames import get_feature_names
from ckmeans._data.source import open_random_access
from ckmeans._data.validation import translate_range_errors
from ckmeans._errors import InputError, check_choice, check_integer
from ckmeans._types import Floats, Indices

CRITERION_TITLES = dict(
    zip(CRITERIA, ("Calinski-Harabasz", "silhouette", "Davies-Bouldin"), strict=True)
)
_NO_STRUCTURE = "The data show no clear clusters"


@pickle_by_public_name
@dataclass(frozen=True, repr=False, eq=False)
class Selection:
    """The result of `select_k`. It prints as a table, also in a notebook.

    Attributes
    ----------
    k : int
        The one with the best of `scores`; the lowest on a tie.
    model : KMeans
        Fitted to all the rows, with that many clusters. It has a `trim` if rows were isolated.
    ks, scores, inertias, silhouettes : ndarray
        Each k of the range, in ascending order, with its scores. Those at `k` are of `model`. At
        k = 1 only the inertia is defined.
    criterion : str
        That of `scores`. It is "silhouette" if the Calinski-Harabasz score did not suit the data.
    has_structure : bool
        Whether the density falls between some clusters. If not, they only divide one group.
    runner_up_ks : tuple of int
        Up to three other k whose scores are close to the best, the best first.
    note : str or None
        The reservations about the choice: no structure, isolated rows, another criterion,
        runner-ups, or a k at the edge of the range.
    """

    k: int
    model: KMeans
    ks: Indices
    inertias: Floats
    silhouettes: Floats
    note: str | None
    scores: Floats
    has_structure: bool
    # The pickles of earlier versions lack the fields from `scores` on.
    criterion: str = SILHOUETTE
    runner_up_ks: tuple[int, ...] = ()

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name == "scores":
                return self.silhouettes
            if name == "has_structure":
                return _NO_STRUCTURE not in (self.note or "")
            raise AttributeError(f"'Selection' object has no attribute {name!r}")

    def __repr__(self) -> str:
        table = format_text_table(_create_table(self))
        return table if self.note is None else f"{table}\n{self.note}"

    def _repr_html_(self) -> str:
        return format_html_table(_create_table(self), self.note)


def _create_table(selection: Selection) -> Table:
    columns = {
        "k": [str(k) for k in selection.ks],
        "inertia": [f"{inertia:.6g}" for inertia in selection.inertias],
        selection.criterion: [f"{score:.6g}" for score in selection.scores],
        SILHOUETTE: [f"{score:.4f}" for score in selection.silhouettes],
    }
    marks = dict.fromkeys(selection.runner_up_ks, "close") | {selection.k: "best"}
    columns[""] = [marks.get(k, "") for k in selection.ks.tolist()]
    return [list(columns), *zip(*columns.values(), strict=True)]


def _read_ks(ks: Any, n_samples: int) -> list[int]:
    if not isinstance(ks, Iterable):
        raise InputError("ks", f"must be a range or a list, such as range(2, 21), not {ks!r}")
    if isinstance(ks, range) and ks.step > 0:
        ks = ks[: n_samples + 1]
    requested = sorted({check_integer("Each of ks", k, 1) for k in ks})
    if not any(2 <= k < n_samples for k in requested):
        actual = f"goes from {requested[0]} to {requested[-1]}" if requested else "is empty"
        raise InputError(
            "ks",
            f"must have a value of at least 2 that is below the number of rows, {n_samples}, "
            f"for there to be a score, but {actual}",
        )
    return requested


def _iter_notes(
    result: KSearchResult, criterion: str, requested_ks: list[int] | None
) -> Iterator[str]:
    k, ks = result.choice.k, [k for k in result.candidates if k > 1]
    if count := result.outlier_count:
        subject = "1 isolated row is" if count == 1 else f"{count} isolated rows are"
        yield f"{subject} excluded, with label -1, so as not to decide k."
    if not result.has_structure:
        yield (
            f"{_NO_STRUCTURE}: the density does not fall significantly between them, so k = {k} "
            "may only divide one group."
        )
        return
    if result.choice.criterion != criterion:
        yield (
            f"The silhouette chose k, since the {CRITERION_TITLES[criterion]} score has no peak "
            "where the clusters are separated."
        )
    max_k = requested_ks[-1] if requested_ks else max(ks[-1], INITIAL_MAX_K)
    if len(ks) > 1 and k == max_k and result.fit.inertia > 0:
        yield f"The best k, {k}, is at the upper edge of the range: a larger one may be better."
    elif len(ks) > 1 and k == ks[0] > 2:
        yield f"The best k, {k}, is at the lower edge of the range: a smaller one may be better."
    if result.runner_up_ks:
        yield f"The score is nearly as good at k = {' or '.join(map(str, result.runner_up_ks))}."


def select_k(
    X: Any,
    ks: Iterable[int] | None = None,
    *,
    criterion: str = CALINSKI_HARABASZ,
    sample_weight: Any = None,
    sample_size: int | None = None,
    **kmeans_options: Any,
) -> Selection:
    """Try several numbers of clusters, choose the best, and test whether there are clusters at all.

    A few isolated rows that would get clusters of their own are excluded, with label -1.

    Parameters
    ----------
    X : array, nested list, frame or sparse matrix of shape (n_samples, n_features)
    ks : iterable of int, optional
        By default the range is 2 to 20, and grows up to 640 if a larger k is better. A value for
        which X has too few rows, or too few distinct rows, is skipped.
    criterion : {"calinski_harabasz", "silhouette", "davies_bouldin"}, default="calinski_harabasz"
        Lower is better for "davies_bouldin". The silhouette replaces the default where that fails:
        on elongated clusters, and on separated clusters under noise in many columns.
    sample_weight : array of shape (n_samples,), optional
        As for `KMeans.fit`. An integer weight counts as that many equal rows.
    sample_size : int or None, default=None
        The silhouettes are those of this many random rows. None means about 5,000: more for a large
        k, and fewer for long rows or a Python metric. Beyond 20,000 rows or four times
        `sample_size`, each k is fitted to a coreset, and the best to all rows.
    **kmeans_options
        Parameters of `KMeans`. `init` must be "k-means++", "random" or "farthest".

    Examples
    --------
    >>> result = select_k([[1], [2], [3], [11], [12], [13], [21], [22], [23]], random_state=0)
    >>> result.k, result.has_structure
    (3, True)
    """
    check_choice("criterion", criterion, CRITERIA)
    if "n_clusters" in kmeans_options:
        raise ValueError("select_k chooses n_clusters. Give the values to try as ks.")
    estimator = KMeans(**kmeans_options)
    if not isinstance(estimator.init, str):
        raise InputError(
            "init",
            "must be 'k-means++', 'random' or 'farthest', since select_k tries several "
            f"n_clusters, but has type {type(estimator.init).__name__}",
        )
    names, source = get_feature_names(X), open_random_access(X)
    metric = resolve_metric(estimator.metric)
    check_coordinate_order(metric, X)
    if ks is None and source.n_samples < 3:
        raise InputError("X", f"must have at least 3 rows to choose k, but has {source.n_samples}")
    if sample_size is not None:
        sample_size = check_integer("sample_size", sample_size, 2)
    requested_ks = None if ks is None else _read_ks(ks, source.n_samples)
    first_ks = [k for k in requested_ks or range(2, INITIAL_MAX_K + 1) if k < source.n_samples]
    with name_empty_column(names):
        rows, scale = open_training_rows(
            source, metric, sample_weight, sum(first_ks), estimator.n_threads
        )
    rng = create_generator(estimator.random_state)
    context = create_fit_context(estimator, first_ks[0], source, rows, metric, scale, rng)
    check_trim(rows, context.config.outliers.trim, first_ks[0])
    with translate_range_errors(rows):
        result = search_k(rows, requested_ks, criterion, sample_size, context)
    if result is None:
        raise InputError(
            "X",
            f"has too few distinct rows for a score at any k from {first_ks[0]} to {first_ks[-1]}",
        )
    estimator.n_clusters, criterion_used = result.choice
    estimator.trim = result.trim
    warn_of_empty_clusters(result.fit)
    set_fit_result(estimator, result.fit, metric, names)
    candidates = result.candidates.values()
    return Selection(
        k=result.choice.k,
        model=estimator,
        ks=np.array(list(result.candidates)),
        inertias=np.array([candidate.inertia for candidate in candidates]),
        silhouettes=np.array([candidate.scores[SILHOUETTE] for candidate in candidates]),
        note=" ".join(_iter_notes(result, criterion, requested_ks)) or None,
        scores=np.array([candidate.scores[criterion_used] for candidate in candidates]),
        has_structure=result.has_structure,
        criterion=criterion_used,
        runner_up_ks=result.runner_up_ks,
    )
