"""Fits that leave far rows out (after Chawla and Gionis 2013, k-means--).

A far row that wins a centre looks perfectly normal. So rows in thinly peopled places are set aside
before seeding; after that, only a row's distance from its centre decides.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckmeans._algorithms.lloyd import run_lloyd
from ckmeans._algorithms.relabelling import Relabelling, Worst, find_worst, tally
from ckmeans._algorithms.runs import Settings
from ckmeans._algorithms.spaces import Placed, Space, reweighted
from ckmeans._core.data import RowBlock
from ckmeans._types import Floats, Indices, Labels

type Mask = NDArray[np.bool_]

# A spread counts the rows within this many spreads, or `outlier_std` if that is more. With a lower
# threshold each round would narrow the spread, and so the threshold, until no row is left.
_LEAST_CLIP = 3.0
_MOST_ANCHORS = 4096
_BLOCK = 1 << 16  # rows at a time, so that temporaries stay in cache


class Outliers(NamedTuple):
    """What a user asks to have left out."""

    trim: float = 0.0
    std: float = math.inf


class Limits(NamedTuple):
    """What a fit leaves out: rows beyond this distance from their centre, or above this score."""

    distance: float = math.inf
    score: float = math.inf

    def exceeded(self, placed: Placed, spreads: Floats) -> Mask:
        far = placed.distances > self.distance
        if self.score < math.inf:
            # Rounding must not leave out rows that are all exactly one spread from their centre.
            far |= scores(placed, spreads) > max(self.score, 1 + 1e-9)
        return far


def scores(placed: Placed, spreads: Floats) -> Floats:
    """Distance over spread. In a cluster with no spread, 0 on the centre and infinite elsewhere."""
    out = spreads.take(placed.labels)
    with np.errstate(all="ignore"):
        np.divide(placed.distances, out, out)
    out[placed.distances == 0] = 0
    return out


def find_spreads(labels: Labels, distances: Floats, weights: Floats | None, k: int) -> Floats:
    """Each cluster's root-mean-square distance; 0 if it has no weight."""
    masses, totals = np.zeros((2, k))
    for start in range(0, len(labels), _BLOCK):
        span = slice(start, start + _BLOCK)
        some, squared = None if weights is None else weights[span], np.square(distances[span])
        masses += tally(labels[span], some, k)
        totals += tally(labels[span], squared if some is None else squared * some, k)
    return np.asarray(np.sqrt(totals / np.where(masses, masses, 1)))


def masked(weights: Floats | None, mask: Mask) -> Floats:
    return mask.astype(np.float64) if weights is None else weights * mask


def _cutoff(values: Floats, weights: Floats | None, share: float) -> float:
    """The least of the values that at most `share` of the weight exceeds."""
    share *= 1 + 1e-12  # so that 0.29 of 100 rows is 29
    if weights is None:
        place = max(0, len(values) - 1 - int(share * len(values)))
        return float(np.partition(values, place)[place])
    allowed = share * weights.sum()
    while len(values) > 4096:  # narrowing is quicker than a sort, and hears Ctrl-C
        sample = np.sort(values[:: len(values) // 64])
        pivot = sample[len(sample) // 2]
        if (weights * (values > pivot)).sum() > allowed:
            left = np.flatnonzero(values > pivot)
        else:
            allowed -= (weights * (values >= pivot)).sum()
            left = np.flatnonzero(values < pivot)
            if allowed < 0 or not len(left):
                return float(pivot)
        values, weights = values[left], weights[left]
    order = values.argsort()[::-1]
    beyond = weights[order].cumsum().searchsorted(allowed, side="right")
    return float(values[order[min(int(beyond), len(values) - 1)]])


def _draw_anchors(rows: RowBlock, count: int, rng: np.random.Generator) -> RowBlock:
    """Rows that each stand for the same weight. Only a heavier one is drawn twice."""
    if rows.sample_weight is None:
        return rows.take_rows(
            np.sort(rng.choice(rows.n_samples, min(count, rows.n_samples), replace=False)), None
        )
    order = rng.permutation(np.flatnonzero(rows.sample_weight))
    count, cumulative = min(count, len(order)), rows.sample_weight[order].cumsum()
    targets = (np.arange(count) + 0.5) * (cumulative[-1] / count)
    return rows.take_rows(order[cumulative.searchsorted(targets)], None)


def _dense_blocks(anchors: RowBlock, indices: Indices, width: int) -> Iterator[Floats]:
    """A few at a time, so that neither they nor their `width` distances take much memory."""
    step = max(1, 2**18 // max(width, anchors.n_features // 8))
    for start in range(0, len(indices), step):
        yield anchors.to_dense(indices[start : start + step])


def _radii(space: Space, anchors: RowBlock, indices: Indices) -> Iterator[Floats]:
    """For these anchors, in blocks, the radius that holds 0, 1, 2... of the others."""
    for block in _dense_blocks(anchors, indices, anchors.n_samples):
        table = space.distances(anchors, block).T.copy()
        table.sort()
        yield table


def _nearest_anchors(space: Space, rows: RowBlock, anchors: RowBlock) -> tuple[Labels, Floats]:
    nearest, gaps, start = np.zeros(rows.n_samples, np.int32), np.full(rows.n_samples, np.inf), 0
    for block in _dense_blocks(anchors, np.arange(anchors.n_samples), 1):
        labels, _, distances = space.place(rows, block)
        np.copyto(nearest, labels + start, where=distances < gaps)
        np.minimum(gaps, distances, out=gaps)
        start += len(block)
    return nearest, gaps


def _reach_allowed(space: Space, anchors: RowBlock, k: int, narrow: Floats, wide: Floats) -> Floats:
    """How far around each anchor a row may have to look for company: twice a wide cluster's radius.

    A still wider cluster differs from noise by the empty space around it, and sets its own scale.
    """
    allowed = np.full(anchors.n_samples, 2 * _cutoff(wide, None, min(max(0.75 / k, 0.1), 0.25)))
    lonely, rank = np.flatnonzero(narrow > allowed), max(8, anchors.n_samples // (4 * k))
    if len(lonely):
        tables = (
            table[:, rank : anchors.n_samples // 4] for table in _radii(space, anchors, lonely)
        )
        apart = lonely[np.concatenate([(t[:, 1:] / 2 > t[:, :-1]).any(axis=1) for t in tables])]
        if len(apart) >= rank:
            allowed[apart] = 2 * np.median(narrow[apart].astype(np.float64))
    return allowed


def set_aside(
    space: Space, rows: RowBlock, k: int, outliers: Outliers, rng: np.random.Generator
) -> Mask:
    """The rows that are far from any group heavy enough to be a cluster.

    A sample of anchors shows how wide a ball around each must be to hold such a group. A row goes
    by its nearest anchor, and by the way there.
    """
    trim, std = outliers
    most, least = 2 / (3 * k), 1 / (20 * k)  # of the weight, where an average cluster has 1 / k
    count = max(
        256, min(rows.n_samples // 32, 1024), min(160 * k, 2048) if std < math.inf else 0, 12 * k
    )
    anchors = _draw_anchors(rows, min(count, _MOST_ANCHORS), rng)
    # The sample cannot weigh a group of under a few anchors, unless it is all the rows.
    lightest = 4 / anchors.n_samples - 4 / rows.n_samples
    shares = min(max(trim, lightest), most), min(max(least, lightest), most), most
    ranks = [min(max(1, int(share * anchors.n_samples)), anchors.n_samples - 1) for share in shares]
    tables = _radii(space, anchors, np.arange(anchors.n_samples))
    for_trim, narrow, wide = np.vstack([table[:, ranks] for table in tables]).T
    nearest, gaps = _nearest_anchors(space, rows, anchors)

    far = np.zeros(rows.n_samples, bool)
    if trim:
        reach = gaps + for_trim.take(nearest)
        far |= reach > _cutoff(reach, rows.sample_weight, trim)
    if std < math.inf:
        allowed = _reach_allowed(space, anchors, k, narrow, wide)
        far |= np.maximum(gaps, narrow.take(nearest)) > allowed.take(nearest)
    return far


class Trimmed(Relabelling):
    """Lloyd's steps, where an update is a short run of the space's own on the kept rows."""

    def __init__(
        self,
        space: Space,
        rows: RowBlock,
        centers: Floats,
        outliers: Outliers,
        trusted: Mask,
        settings: Settings,
    ) -> None:
        self.space, self.rows, self.centers = space, rows, centers.copy()
        self.outliers, self.settings = outliers, settings
        self.tolerance = settings.tolerance(
            reweighted(rows, masked(rows.sample_weight, trusted)).robust_variance, rows.n_features
        )
        self.core = trusted  # the rows that count toward the spreads
        self.labels = np.full(rows.n_samples, -1, np.int32)  # -1 for a row that is left out
        self.assign_labels()

    def assign_labels(self) -> int:
        rows, earlier = self.rows, self.labels
        self.placed = self.space.place(rows, self.centers)
        trim, std = self.outliers
        cutoff = _cutoff(self.placed.distances, rows.sample_weight, trim) if trim else math.inf
        self.limits = Limits(cutoff, std)
        self.spreads: Floats = np.zeros(len(self.centers))
        if std < math.inf:
            self._settle_spreads()
        self.kept = ~self.limits.exceeded(self.placed, self.spreads)
        self.labels = np.where(self.kept, self.placed.labels, np.int32(-1))
        return int(np.count_nonzero(self.labels != earlier))

    def _settle_spreads(self) -> None:
        """Find spreads that are those of the rows within them, from the last such rows."""
        labels, _, distances = self.placed
        k, clip = (
            len(self.centers),
            Limits(self.limits.distance, max(self.limits.score, _LEAST_CLIP)),
        )
        weights = masked(self.rows.sample_weight, self.core)
        core = self.core | (tally(labels, weights, k) == 0).take(labels)
        for _ in range(100):  # a cluster's rows only grow or only shrink, so this ends far sooner
            self.spreads = find_spreads(labels, distances, masked(self.rows.sample_weight, core), k)
            self.core = ~clip.exceeded(self.placed, self.spreads)
            if np.array_equal(core, self.core):
                break
            core = self.core

    def kept_rows(self) -> RowBlock:
        return reweighted(self.rows, masked(self.rows.sample_weight, self.kept))

    def masses(self) -> Floats:
        weights = masked(self.rows.sample_weight, self.kept)
        return tally(self.placed.labels, weights, len(self.centers))

    def worst(self) -> Worst:
        """A row that is left out gets a centre only if every other row has one."""
        labels, costs, _ = self.placed
        worst = find_worst(self.rows, labels, costs * self.kept, len(self.centers))
        return (
            worst if worst.costs.any() else find_worst(self.rows, labels, costs, len(self.centers))
        )

    def update_centers(self, recompute_sums: bool) -> float:
        if not hasattr(self, "placed"):  # nothing has been labelled since the last update
            return 0
        del self.placed  # it is about to be out of date, and the run needs its memory
        run = self.space.start(self.kept_rows(), self.centers)
        run_lloyd(run, max(1, self.settings.max_iter // 30), self.tolerance)
        return self.move(run.centers)


def fit_without_outliers(
    space: Space, rows: RowBlock, settings: Settings, outliers: Outliers, rng: np.random.Generator
) -> tuple[Trimmed, int]:
    """The converged steps, and their iterations."""
    trusted = ~set_aside(space, rows, settings.k, outliers, rng)
    if not masked(rows.sample_weight, trusted).any():
        trusted[:] = True

    def converge(centers: Floats, trusted: Mask) -> tuple[Trimmed, int]:
        steps = Trimmed(space, rows, centers, outliers, trusted, settings)
        return steps, run_lloyd(steps, settings.max_iter, steps.tolerance)

    if isinstance(settings.init, str):
        centers = space.fit(
            reweighted(rows, masked(rows.sample_weight, trusted)), settings, rng
        ).centers
        return converge(centers, trusted)
    steps, n_iter = converge(settings.init(), trusted)
    if settings.effort == "plain":
        return steps, n_iter
    found = space.fit(steps.kept_rows(), replace(settings, init=lambda: steps.centers), rng)
    return converge(found.centers, steps.core)
