"""Build the Cython modules. The vector kernels are compiled once for each instruction set."""

import copy
import hashlib
import os
import platform
import subprocess
import sys
import sysconfig
import threading
from pathlib import Path

import Cython
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
lazy from Cython.Build.Dependencies import create_dependency_tree
lazy from Cython.Compiler.Main import CompilationOptions, Context, default_options

PACKAGE = Path("src/ckmeans")
CORE = PACKAGE / "_core"
VECTOR = CORE / "vector"

AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mbmi", "-mbmi2"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]
# For each stub: the processors that it is for, its macros, and its flags for GCC or Clang and MSVC.
STUBS = {
    "portable": ("any", [], [], []),
    "avx512": ("x86", ["AVX512"], AVX512, ["/arch:AVX512"]),
    "avx2": ("x86", ["AVX2"], AVX2, ["/arch:AVX2"]),
    "neon": ("arm", ["NEON"], [], []),
    "avx512_dot": ("x86", ["AVX512", "DOT"], [*AVX512, "-mavx512vnni"], ["/arch:AVX512"]),
    "avx2_dot": ("x86", ["AVX2", "DOT"], [*AVX2, "-mavxvnni"], ["/arch:AVX2"]),
    "neon_dot": ("arm", ["NEON", "DOT"], ["-march=armv8.2-a+dotprod"], []),
}
# The stubs have the same text, so their C is generated once, under this name.
KERNELS = "ckmeans._core.vector.kernels"
ABI3 = not sysconfig.get_config_var("Py_GIL_DISABLED")
# Cython's runtime for memoryviews and functions is compiled once, not into every module.
RUNTIME = "ckmeans._core.runtime"

# A compiler must not fuse a multiply and an add by itself: that changes the bits.
EXACT_ARITHMETIC = ["-ffp-contract=off", "-fno-math-errno", "-DCKMEANS_NEVER_FUSES"]
# The runtime is not on any hot path, and -O3 would only unroll the portable kernels further.
REDUCED_OPTIMIZATION = {"portable": ["-O2", "-fpeel-loops", "-ftree-vectorize"], "runtime": ["-O1"]}
# Outside the SIMD kernels, these passes of GCC take a quarter of its time and gain no speed.
UNPROFITABLE_PASSES = (
    "crossjumping gcse ipa-cp-clone partial-inlining reorder-blocks-and-partition schedule-insns2 "
    "split-paths thread-jumps tree-tail-merge tree-vrp"
)
# A kernel that is inlined into a large caller spills its accumulators.
EXPLICIT_INLINING = ["-fno-inline-functions", "-fno-inline-functions-called-once"]
SANITIZE = os.environ.get("CKMEANS_SANITIZE") == "1"  # see .ci/sanitize
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fsanitize-recover=all"]
RUN_CYTHON = """
import gc
from Cython.Compiler import Main, Options
gc.disable()  # it would take a quarter of Cython's time
Options.buffer_max_dims = 3  # exclusive; memoryviews are copied by value, so their code shrinks
Main.setuptools_main()
"""
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": SANITIZE,
    "wraparound": False,
    "initializedcheck": SANITIZE,
    "cdivision": True,
    "auto_pickle": False,
    "binding": False,  # introspection of private functions would only add generated C
    "emit_code_comments": False,
    "freethreading_compatible": True,
}

# python.org's macOS Python asks for both processors at once, but the stubs differ between them.
if sysconfig.get_platform().endswith("universal2"):
    os.environ["ARCHFLAGS"] = f"-arch {platform.machine()}"
    os.environ["_PYTHON_HOST_PLATFORM"] = f"macosx-11.0-{platform.machine()}"
    os.environ.setdefault("MACOSX_DEPLOYMENT_TARGET", "11.0")


def get_processor() -> str:
    target = sysconfig.get_platform()
    if target.endswith(("x86_64", "amd64")):
        return "x86"
    return "arm" if target.endswith(("aarch64", "arm64")) else "other"


def create_extension(name: str, source: Path | None) -> Extension:
    macros = [("Py_LIMITED_API", "0x030F0000")] if ABI3 else []
    header_directories = [CORE / "system"]
    if source and source.parent == VECTOR:
        macros += [(f"CKMEANS_{macro}", "1") for macro in STUBS[source.stem][1]]
        macros.append(("PyInit_kernels", f"PyInit_{source.stem}"))
        header_directories.append(VECTOR)
    return Extension(
        name,
        [source.as_posix()] if source else [],
        include_dirs=[directory.as_posix() for directory in header_directories],
        depends=sorted(h.as_posix() for path in header_directories for h in path.glob("*.h")),
        define_macros=macros,
        py_limited_api=ABI3,
        optional=name.endswith("avx2_dot"),  # AVX-VNNI needs GCC 11 or Clang 12
    )


def list_extensions() -> list[Extension]:
    """Return the extensions, slowest to build first, so that parallel builds end together."""
    names = [name for name, stub in STUBS.items() if stub[0] in ("any", get_processor())]
    sources = [CORE / "native.pyx", *(VECTOR / f"{name}.pyx" for name in names)]
    sources.append(PACKAGE / "capi.pyx")
    extensions = [create_extension(".".join(s.with_suffix("").parts[1:]), s) for s in sources]
    return [*extensions, create_extension(RUNTIME, None)]


def hash_file(path: str | Path) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


class BuildExt(build_ext):
    """Cythonize and compile the extensions in parallel, and reuse those whose inputs are unchanged.

    Inputs are compared by content. Timestamps would rebuild everything in each isolated build,
    which installs Cython, and so its .pxd files, again.
    """

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.process_cpu_count()
        self.strip = not self.inplace  # a developer's build keeps its symbols, for profilers

    def build_extensions(self) -> None:
        options = CompilationOptions(default_options, include_path=["src"])
        tree = create_dependency_tree(Context.from_options(options), quiet=True)
        for extension in self.extensions:
            self.set_flags(extension)
            cython_files = [path for s in extension.sources for path in tree.all_dependencies(s)]
            extension.input_hash = self.hash_inputs(extension, cython_files)
        self.kernels_lock, self.kernels_c_file = threading.Lock(), None
        super().build_extensions()

    def is_gcc(self) -> bool:
        """Ask the compiler, since `cc` and even `gcc` may name Clang."""
        version = subprocess.run([*self.compiler.compiler_so, "--version"], capture_output=True)
        return b"Free Software Foundation" in version.stdout

    def set_flags(self, extension: Extension) -> None:
        stub = extension.name.rpartition(".")[2]
        _, _, gcc, msvc = STUBS.get(stub, STUBS["portable"])
        if self.compiler.compiler_type == "msvc":
            extension.extra_compile_args = ["/O2", "/fp:precise", *msvc]
        elif SANITIZE:
            # Python's own flags make signed overflow wrap, which would hide it.
            checked = ["-O1", "-g1", "-fno-wrapv", "-fno-omit-frame-pointer", *SANITIZERS]
            extension.extra_compile_args = [*checked, *EXACT_ARITHMETIC, *gcc]
            extension.extra_link_args = SANITIZERS
        else:
            level = REDUCED_OPTIMIZATION.get(stub, ["-O3"])
            if stub in ("native", "portable", "runtime") and self.is_gcc():
                level = [*level, *(f"-fno-{name}" for name in UNPROFITABLE_PASSES.split())]
            inlining = EXPLICIT_INLINING if stub in STUBS else []
            extension.extra_compile_args = [*level, "-g0", *EXACT_ARITHMETIC, *inlining, *gcc]
            extension.extra_link_args = ["-Wl,-x"] if self.strip else []

    def hash_inputs(self, extension: Extension, cython_files: list[str]) -> str:
        paths = [__file__, *cython_files, *extension.depends]
        inputs = [
            sorted((Path(path).name, hash_file(path)) for path in paths),
            (Cython.__version__, DIRECTIVES, sys.version, self.plat_name, self.debug),
            (extension.define_macros, extension.extra_compile_args, extension.extra_link_args),
            (self.define, self.undef),
            # These commands include CC, CFLAGS and LDFLAGS. MSVC reads its own variables instead.
            [getattr(self.compiler, command, None) for command in ("compiler_so", "linker_so")],
            [os.environ.get(name) for name in ("CL", "_CL_", "LINK", "_LINK_")],
        ]
        return hashlib.sha256(repr(inputs).encode()).hexdigest()

    def run_cython(self, name: str, sources: list[str]) -> Path:
        """Return the generated C file. Cython runs in a subprocess, as it is not thread-safe."""
        c_file = Path(self.build_temp, f"{name.rpartition('.')[2]}.c")
        c_file.parent.mkdir(parents=True, exist_ok=True)
        directives = ",".join(f"{key}={value}" for key, value in DIRECTIVES.items())
        command = [sys.executable, "-c", RUN_CYTHON, "-X", directives, "--module-name", name]
        if name == RUNTIME:
            command += ["--generate-shared", c_file]
        else:
            command += ["-I", "src", "--shared", RUNTIME, "-o", c_file, *sources]
        subprocess.run(command, check=True)
        return c_file

    def generate_c_file(self, extension: Extension) -> Path:
        stub = extension.name.rpartition(".")[2]
        if stub not in STUBS:
            return self.run_cython(extension.name, extension.sources)
        with self.kernels_lock:
            self.kernels_c_file = self.kernels_c_file or self.run_cython(KERNELS, extension.sources)
        # A copy for each stub, so that each has its own object file.
        return self.kernels_c_file.copy(self.kernels_c_file.with_stem(stub))

    def build_extension(self, extension: Extension) -> None:
        output = Path(self.get_ext_fullpath(extension.name))
        stamp = Path(self.build_temp, f"{extension.name}.sha256")

        def get_build_state() -> str:
            return f"{extension.input_hash} {hash_file(output)}"

        is_built = output.exists() and stamp.exists() and stamp.read_text() == get_build_state()
        if is_built and not self.force:
            return
        output.unlink(missing_ok=True)
        c_extension = copy.copy(extension)
        c_extension.sources = [str(self.generate_c_file(extension))]
        super().build_extension(c_extension)
        stamp.write_text(get_build_state())


setup(
    ext_modules=list_extensions(),
    cmdclass={"build_ext": BuildExt},
    options={"bdist_wheel": {"py_limited_api": "cp315"}} if ABI3 else {},
)
