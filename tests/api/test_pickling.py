"""A pickle holds public class names and versioned plain fields, and keeps the whole state."""

import copy
import pickle
import pickletools

import dask.array as da
import numpy as np
import pytest
from helpers.stored_models import ROWS, compute_results, create_objects, get_attributes

from ckmeans import KMeans
from ckmeans._api.pickling import STATE_KEY, STATE_VERSION

OBJECTS = create_objects()
ARRAY_PACKAGES = {"numpy", "scipy", "dask"}
COPY_FUNCTIONS = {
    "pickle": lambda instance: pickle.loads(pickle.dumps(instance)),
    "deepcopy": copy.deepcopy,
}


class Subclass(KMeans):
    pass


def find_global_names(instance):
    """Return the classes and functions that the pickle of `instance` imports, except for arrays."""
    # Protocol 3 is the last that writes each name as the argument of one opcode.
    opcodes = pickletools.genops(pickle.dumps(instance, protocol=3))
    names = {name.replace(" ", ".") for opcode, name, _ in opcodes if opcode.name == "GLOBAL"}
    return {name for name in names if name.partition(".")[0] not in ARRAY_PACKAGES}


@pytest.fixture(scope="module")
def dask_model():
    return KMeans(3, random_state=0).fit(da.from_array(ROWS, chunks=(7, 2)))


@pytest.mark.parametrize("name", OBJECTS)
def test_pickle_names_no_private_module(name):
    expected = {"ckmeans._create_instance"}
    if name == "custom_metric":
        expected |= {f"helpers.stored_models.compute_{name}" for name in ("chebyshev", "midrange")}
    assert find_global_names(OBJECTS[name]) == expected


def test_pickle_of_a_dask_fit_names_no_private_module(dask_model):
    # Dask's graph holds sets, for which protocol 3 has no opcode.
    assert find_global_names(dask_model) - {"builtins.set"} == {"ckmeans._create_instance"}


def test_subclass_keeps_its_type():
    assert type(pickle.loads(pickle.dumps(Subclass(2).fit(ROWS)))) is Subclass


@pytest.mark.parametrize("method", COPY_FUNCTIONS)
def test_copy_has_the_same_attributes_and_results(method):
    for name, original in create_objects().items():
        duplicate = COPY_FUNCTIONS[method](original)
        assert get_attributes(duplicate) == get_attributes(original), name
        assert compute_results(duplicate) == compute_results(original), name


@pytest.mark.parametrize("method", COPY_FUNCTIONS)
def test_copy_of_a_dask_fit_has_lazy_labels(dask_model, method):
    duplicate = COPY_FUNCTIONS[method](COPY_FUNCTIONS[method](dask_model))
    assert isinstance(duplicate.labels_, da.Array)
    assert duplicate.labels_.chunks == dask_model.labels_.chunks == ((7, 7, 4),)
    np.testing.assert_array_equal(duplicate.labels_.compute(), dask_model.predict(ROWS))
    np.testing.assert_array_equal(duplicate.cluster_centers_, dask_model.cluster_centers_)
    np.testing.assert_array_equal(duplicate.outlier_score(ROWS), dask_model.outlier_score(ROWS))
    assert (duplicate.inertia_, duplicate.n_iter_) == (dask_model.inertia_, dask_model.n_iter_)


def test_deep_copy_is_independent_of_the_original():
    model = KMeans(3, random_state=0).fit(ROWS)
    expected = get_attributes(model), model.outlier_score(ROWS).tolist()
    duplicate = copy.deepcopy(model)
    duplicate.cluster_centers_[:], duplicate.labels_[:] = 0, 0
    assert (get_attributes(model), model.outlier_score(ROWS).tolist()) == expected


def test_newer_state_version_is_refused(monkeypatch):
    state = OBJECTS["euclidean"].__getstate__()
    state[STATE_KEY] = {"version": STATE_VERSION + 1}  # its other fields may be different
    monkeypatch.setattr(KMeans, "__getstate__", lambda self: state)
    data = pickle.dumps(KMeans())
    with pytest.raises(ValueError, match=f"state version {STATE_VERSION + 1}, which is newer"):
        pickle.loads(data)
