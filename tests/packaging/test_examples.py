"""The scripts in examples/ run and print their main result."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
EXPECTED_OUTPUT = {
    "anomalies": "10 of the 10 faults are among the 20 readings flagged",
    "customers": "298 customers fall into 4 segments",
    "documents": "4 of the 4 topics have a cluster to themselves",
    "images": "273,280 pixels in 64 colors, with a root-mean-square error of 6.",
    "mixed_table": "on the family plan, mostly by app: about 41 years old",
    "places": "500 reports around 17 S, 179 E",
    "quantizers": "of the 100 queries find their nearest vector",
    "territories": "with limits: 400 to 400 addresses each",
    "tutorial_seven_points": "center [1.25, 1.5]: [[1.0, 1.0], [1.5, 2.0]]",
    "tutorial_three_gaussians": "(7, 9) belongs to cluster",
    "tutorial_three_pairs": "[4, 3] is 0.71 from center [4.5, 3.5]",
}


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_example_prints_the_expected_output(script, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if script.stem == "quantizers":
        pytest.importorskip("faiss")
    variables = runpy.run_path(str(script), run_name="__main__")
    assert script.stem != "quantizers" or variables["hit_count"] >= 90
    assert EXPECTED_OUTPUT[script.stem] in capsys.readouterr().out
