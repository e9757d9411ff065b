"""`verbose` reports the inertia during each long stage."""

import re

import numpy as np
import pytest
from helpers.fitting import make_groups
from helpers.problems import get_result_bits

from ckmeans import KMeans, _tuning


@pytest.mark.parametrize(
    ("options", "stage"),
    [
        ({"effort": "plain"}, "iteration"),
        ({"effort": "quick"}, "mini-batch"),
        ({"effort": "plain", "metric": "manhattan", "max_iter": 4}, "iteration"),
        ({"effort": "plain", "trim": 0.01}, "iteration"),
    ],
)
def test_steps_report_the_inertia_and_do_not_change_the_result(monkeypatch, capsys, options, stage):
    monkeypatch.setattr(_tuning, "PROGRESS_SECONDS", 0)
    monkeypatch.setattr(_tuning, "PROGRESS_COST_DIVISOR", 0)
    X, weights = 50 * make_groups(8000, 64, 20, 1), np.full(8000, 1000)
    quiet, verbose = (
        KMeans(100, random_state=0, verbose=level, **options).fit(X, None, weights)
        for level in (0, 1)
    )
    inertias = re.findall(rf"^{stage} \d+: inertia (.*)", capsys.readouterr().err, re.MULTILINE)
    assert len(inertias) > 2
    assert float(inertias[-1]) == pytest.approx(verbose.inertia_, rel=0.05)
    assert get_result_bits(quiet) == get_result_bits(verbose)


def test_a_short_fit_reports_only_its_stages(monkeypatch, capsys):
    monkeypatch.setattr(_tuning, "PROGRESS_SECONDS", 1000)
    KMeans(5, effort="plain", verbose=1).fit(make_groups(500, 4, 20, 1))
    assert re.fullmatch(r"run 1: .*\n", capsys.readouterr().err)
