"""The wheel that CKMEANS_WHEEL names, as a user installs it. `.ci/run` builds it and sets that."""

import os
import re
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

WHEEL = os.environ.get("CKMEANS_WHEEL", "")
EXAMPLE = Path(__file__).parents[2] / "examples" / "embed"
pytestmark = pytest.mark.skipif(not WHEEL, reason="CKMEANS_WHEEL names no wheel")


@pytest.fixture(scope="module")
def run_python(tmp_path_factory):
    """Return a function that runs Python in a new environment that has only the wheel."""
    directory = tmp_path_factory.mktemp("environment")
    venv.create(directory, with_pip=True)
    executable = directory / ("Scripts" if os.name == "nt" else "bin") / "python"

    def run(*arguments):
        return subprocess.check_output([executable, "-I", *arguments], cwd=directory, text=True)

    run("-m", "pip", "install", "--no-compile", Path(WHEEL).resolve())
    return run


def test_a_fit_needs_only_numpy(run_python):
    code = "import ckmeans; print(ckmeans.KMeans(2).fit([[0], [2], [10], [12]]).inertia_)"
    assert run_python("-c", code) == "4.0\n"


def test_the_cython_example_builds_and_runs(run_python, tmp_path):
    example = shutil.copytree(EXAMPLE, tmp_path / "embed", ignore=shutil.ignore_patterns("build"))
    run_python("-m", "pip", "install", "--no-compile", "Cython", "setuptools>=84")
    run_python("-m", "pip", "install", "--no-build-isolation", "--no-index", example)
    output = run_python(example / "demo.py")
    assert output.count("% of the variance lost; the codes equal the estimator's labels: True") == 4
    assert "Chebyshev distances from (4, 4): [4.0, 5.0]" in output


def test_the_wheel_is_small_and_has_no_sources_but_the_public_declarations():
    assert Path(WHEEL).stat().st_size < 3_000_000
    with zipfile.ZipFile(WHEEL) as wheel:
        sources = {name for name in wheel.namelist() if re.search(r"\.(c|h|pyx|pxd|pxi)$", name)}
    assert sources == {"ckmeans/capi.pxd", "ckmeans/_core/plain.pxd"}


def test_the_wheel_has_every_extension_module():
    with zipfile.ZipFile(WHEEL) as wheel:
        modules = {
            name.partition(".")[0] for name in wheel.namelist() if name.endswith((".so", ".pyd"))
        }
    expected = ["capi", "_core/native", "_core/runtime", "_core/vector/portable"]
    assert modules >= {f"ckmeans/{name}" for name in expected}


@pytest.mark.skipif(sys.platform != "linux", reason="reads ELF files")
def test_the_extension_modules_link_only_the_c_library(tmp_path):
    shutil.unpack_archive(WHEEL, tmp_path, "zip")
    modules = list(tmp_path.rglob("*.so*"))
    assert modules
    headers = subprocess.check_output(["readelf", "--dynamic", *modules], text=True)
    needed = set(re.findall(r"\(NEEDED\).*\[([a-z]+)", headers))
    assert needed <= {"ld", "libc", "libm", "libpthread"}
