"""ckmeans needs no flags, headers or libraries. The flags here are for `prange`."""

import sys

from Cython.Build import cythonize
from setuptools import Extension, setup

# Apple's compiler has no OpenMP; `prange` then runs on one thread.
openmp = {"win32": ["/openmp"], "darwin": []}.get(sys.platform, ["-fopenmp"])
quantizer = Extension(
    "quantizer",
    ["quantizer.pyx"],
    extra_compile_args=openmp,
    extra_link_args=[] if sys.platform == "win32" else openmp,
)
setup(ext_modules=cythonize([quantizer], build_dir="build"))
