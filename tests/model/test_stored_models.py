"""Saved files and pickles of version 0.1 open with all of their state."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers.archives import FIXTURE_DIRECTORY, split_archive
from helpers.stored_models import compute_results, get_attributes

import ckmeans

VERSION_DIRECTORY = FIXTURE_DIRECTORY / "version_0_1"
EXPECTED = json.loads((VERSION_DIRECTORY / "expected.json").read_text())
PICKLE_PATHS = [VERSION_DIRECTORY / f"{name}.pickle" for name in EXPECTED]
SAVED_PATHS = sorted(VERSION_DIRECTORY.glob("*.ckmeans"))

UNPICKLE_SCRIPT = """
import pickle, sys
assert "ckmeans" not in sys.modules
sys.path.append(sys.argv[1])
pickle.dump(pickle.load(sys.stdin.buffer), sys.stdout.buffer)
"""
LOAD_SCRIPT = """
import pickle, sys, ckmeans
pickle.dump([ckmeans.load(path) for path in sys.argv[1:]], sys.stdout.buffer)
"""


def assert_expected_state(instance, name):
    assert get_attributes(instance) == EXPECTED[name]["attributes"]
    results, expected_results = compute_results(instance), EXPECTED[name]["results"]
    assert results.keys() == expected_results.keys()
    rtol = 1e-5 if "float32" in name else 1e-9  # the rounding depends on the instruction set
    for method, expected in expected_results.items():
        np.testing.assert_allclose(results[method], expected, rtol, err_msg=method)


def run_in_new_process(script, *arguments, stdin=b""):
    """Return the object that `script` pickles to standard output."""
    command = [sys.executable, "-W", "error", "-c", script, *arguments]
    return pickle.loads(subprocess.check_output(command, input=stdin))


@pytest.mark.parametrize("path", PICKLE_PATHS, ids=lambda path: path.stem)
def test_pickle_opens_with_the_expected_state(path):
    assert_expected_state(pickle.loads(path.read_bytes()), path.stem)


@pytest.mark.parametrize("name", ["selection", "set_output", "summary", "trim", "buffered_dense"])
def test_pickle_opens_before_ckmeans_is_imported(name):
    """Each of these starts with other modules of that version."""
    path = VERSION_DIRECTORY / f"{name}.pickle"
    tests_directory = Path(__file__).parents[1]
    instance = run_in_new_process(UNPICKLE_SCRIPT, tests_directory, stdin=path.read_bytes())
    assert_expected_state(instance, path.stem)


@pytest.mark.parametrize("path", SAVED_PATHS, ids=lambda path: path.stem)
def test_saved_file_opens_with_the_expected_state(path):
    assert_expected_state(ckmeans.load(path), path.stem)


def test_saved_files_open_in_a_new_process():
    models = run_in_new_process(LOAD_SCRIPT, *SAVED_PATHS)
    assert len(models) == 10
    for path, model in zip(SAVED_PATHS, models, strict=True):
        assert_expected_state(model, path.stem)


@pytest.mark.parametrize("path", SAVED_PATHS, ids=lambda path: path.stem)
@pytest.mark.parametrize("source", ["saved_file", "pickle"])
def test_saving_again_writes_the_same_fields(tmp_path, path, source):
    """This also compares the float64 means of a float32 model, which no method returns."""
    pickled = path.with_suffix(".pickle").read_bytes()
    model = pickle.loads(pickled) if source == "pickle" else ckmeans.load(path)
    model.save(tmp_path / "model")
    assert split_archive((tmp_path / "model").read_bytes()) == split_archive(path.read_bytes())


@pytest.mark.parametrize("name", ["zero.pickle", "zero.ckmeans", "infinite.pickle"])
def test_a_degenerate_center_of_version_0_1_still_opens(name):
    """That version could fit a zero center under cosine, and an infinite one in `partial_fit`."""
    path = FIXTURE_DIRECTORY / "version_0_1_degenerate" / name
    model = ckmeans.load(path) if path.suffix == ".ckmeans" else pickle.loads(path.read_bytes())
    if name.startswith("zero"):
        assert model.cluster_centers_[2].tolist() == [0, 0]
        assert model.predict([[1, 0], [0, 1], [-1, -1]]).tolist() == [*model.labels_[1:3], 2]
    else:
        assert np.isinf(model.cluster_centers_).any()
