"""Inputs, contexts and spies for the tests of the fit algorithms."""

import numpy as np

from ckmeans import KMeans
from ckmeans._algorithms.config import FitConfig, FitContext, Initializer
from ckmeans._metrics.registry import METRICS
from helpers.problems import assert_valid_fit


def make_context(n_clusters, effort, init="k-means++", metric="euclidean", rng=None):
    """Return a seeded `FitContext`. `init` is a seeding method or an array of centers."""
    initializer = Initializer(init) if isinstance(init, str) else Initializer.from_centers(init)
    config = FitConfig(n_clusters, initializer, n_init=1, max_iter=300, tol=0, effort=effort)
    return FitContext(METRICS[metric], config, rng or np.random.default_rng(0))


def compute_inertia_ratio(X, k, weights=None, **options):
    """Return the inertia of effort="quick" divided by that of effort="plain"."""
    quick_model, plain_model = (
        KMeans(k, effort=effort, random_state=0, **options).fit(X, sample_weight=weights)
        for effort in ("quick", "plain")
    )
    if not options:
        assert_valid_fit(quick_model, X, weights)
    return quick_model.inertia_ / plain_model.inertia_


def make_groups(row_count, column_count, group_count, scale=10, exponent=0):
    """Return groups of unit variance, with sizes proportional to `rank ** -exponent`."""
    rng = np.random.default_rng(0)
    sizes = np.arange(1.0, group_count + 1) ** -exponent
    labels = rng.choice(group_count, row_count, p=sizes / sizes.sum())
    centers = scale * rng.normal(size=(group_count, column_count))
    return centers[labels] + rng.normal(size=(row_count, column_count))


def record_calls(monkeypatch, module, name):
    """Return a list that receives the positional arguments of each call of `module.name`."""
    calls, function = [], getattr(module, name)

    def record_call(*args, **kwargs):
        calls.append(args)
        return function(*args, **kwargs)

    monkeypatch.setattr(module, name, record_call)
    return calls
