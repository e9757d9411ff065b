"""Imports point from higher layers to lower ones, and no modules import each other."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "src" / "ckmeans"
# From the highest to the lowest. A module may import its own layer and those after it.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"__init__", "plot", "capi"},
    {"_api"},
    {"_model"},
    {"_algorithms"},
    {"_metrics"},
    {"_data"},
    {"_core"},
    {"_errors", "_tuning", "_types"},
]
CYTHON_SUFFIXES = {".pyx", ".pxd", ".pxi"}
CYTHON_IMPORT = re.compile(
    r"^[ \t]*((?:from +[\w.]+ +c?import +(?:\([^)]*\)|.+))|c?import +[\w.]+(?: *[,#].*| +as .*)?$)",
    re.MULTILINE,
)


def read_cython_imports(path):
    """Return the imports of a Cython file and of the files that it includes, in Python syntax."""
    text = path.read_text("utf-8")
    statements = [re.sub(r"\bcimport\b", "import", match) for match in CYTHON_IMPORT.findall(text)]
    for name in re.findall(r'^include "(.+)"', text, re.MULTILINE):
        statements.append(read_cython_imports(path.parent / name))
    return "\n".join(statements)


def list_imported_names(path, package_name):
    """Yield the absolute dotted name of everything that `path` imports, in any scope."""
    is_cython = path.suffix in CYTHON_SUFFIXES
    source = read_cython_imports(path) if is_cython else path.read_text("utf-8")
    for node in ast.walk(ast.parse(source, path)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parts = [package_name.rsplit(".", node.level - 1)[0]] if node.level else []
            parts += [node.module] if node.module else []
            yield from (".".join([*parts, alias.name]) for alias in node.names)


def build_import_graph(package):
    """Return, for each module of the directory `package`, the other modules that it imports."""
    imported_names = {}
    for path in sorted(package.rglob("*")):
        if path.suffix in {".py", ".pyi", *CYTHON_SUFFIXES}:
            parts = path.relative_to(package.parent).with_suffix("").parts
            names = imported_names.setdefault(".".join(parts).removesuffix(".__init__"), set())
            names.update(list_imported_names(path, ".".join(parts[:-1])))

    def resolve_module(name):
        while name and name not in imported_names:
            name = name.rpartition(".")[0]
        return name

    return {
        module: set(map(resolve_module, names)) - {"", module}
        for module, names in imported_names.items()
    }


def get_layer_index(module):
    name = [*module.split("."), "__init__"][1]
    indices = [index for index, layer in enumerate(LAYERS) if name in layer]
    assert indices, f"{module} is in none of LAYERS"
    return indices[0]


def find_upward_imports(graph):
    layer_indices = {module: get_layer_index(module) for module in graph}
    return [
        (module, target)
        for module, targets in graph.items()
        for target in sorted(targets)
        if layer_indices[target] < layer_indices[module]
    ]


def find_cycle(graph):
    """Return the modules of one import cycle, or an empty set."""
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return set(error.args[1])
    return set()


def write_package(directory, sources):
    """Create a package `ckmeans` with `sources` and a few empty modules, and return its path."""
    empty_sources = dict.fromkeys(["__init__.py", "_api/__init__.py", "_api/kmeans.py"], "")
    for name, source in (empty_sources | sources).items():
        path = directory / "ckmeans" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source)
    return directory / "ckmeans"


@pytest.fixture(scope="module")
def graph():
    return build_import_graph(PACKAGE)


def test_the_graph_has_lazy_imports_and_cimports(graph):
    assert "ckmeans._algorithms.search.genetic" in graph["ckmeans._algorithms.plan"]
    assert "ckmeans._core.native" in graph["ckmeans.capi"]
    assert "ckmeans._core.engine" in graph["ckmeans._core.vector.portable"]


def test_no_module_imports_a_higher_layer(graph):
    assert find_upward_imports(graph) == []


def test_there_is_no_import_cycle(graph):
    assert find_cycle(graph) == set()


@pytest.mark.parametrize(
    ("suffix", "source"),
    [
        ("py", "import ckmeans._api.kmeans"),
        ("py", "from ckmeans._api import kmeans"),
        ("py", "from ..._api.kmeans import KMeans"),
        ("py", "lazy from ckmeans._api.kmeans import KMeans"),
        ("py", "if TYPE_CHECKING:\n    from ckmeans._api.kmeans import KMeans"),
        ("py", "def load():\n    import ckmeans._api.kmeans"),
        ("pyi", "from ckmeans._api.kmeans import KMeans"),
        ("pxd", "cimport ckmeans._api.kmeans as kmeans"),
        ("pyx", "from ckmeans._api cimport (\n    kmeans,\n)"),
        ("pxi", "cdef load():\n    from ckmeans._api.kmeans import KMeans"),
    ],
)
def test_an_upward_import_is_detected(tmp_path, suffix, source):
    graph = build_import_graph(write_package(tmp_path, {f"_core/data/rows.{suffix}": source}))
    assert find_upward_imports(graph) == [("ckmeans._core.data.rows", "ckmeans._api.kmeans")]


def test_a_cycle_within_a_layer_is_detected(tmp_path):
    sources = {
        "_core/first.py": "if TYPE_CHECKING:\n    from ckmeans._core import second",
        "_core/second.pyx": 'include "part.pxi"',
        "_core/part.pxi": "from ckmeans._core.first import name",
    }
    graph = build_import_graph(write_package(tmp_path, sources))
    assert find_cycle(graph) == {"ckmeans._core.first", "ckmeans._core.second"}


def test_importing_ckmeans_imports_no_third_party_package_but_numpy():
    code = (
        "import sys; previous = set(sys.modules); import ckmeans; "
        "print(*(name for name in sys.modules.keys() - previous "
        "if getattr(sys.modules[name], '__file__', None)))"
    )
    modules = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=120).split()
    packages = {module.partition(".")[0] for module in modules}
    assert packages - sys.stdlib_module_names == {"ckmeans", "numpy"}


def test_import_registers_no_module_outside_the_package():
    code = """
import sys, ckmeans
ckmeans.KMeans(1).fit([[0.0]])
for name, module in sys.modules.items():
    if getattr(module, "__file__", None) and module.__file__.startswith(ckmeans.__path__[0]):
        assert name.partition(".")[0] == "ckmeans", name
assert "runtime" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_import_does_not_load_numpy_random():
    """It would add a third to the import time, and `predict` does not need it."""
    code = "import sys, ckmeans; assert 'numpy.random' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
