"""Builds the Cython extensions. All other metadata is in pyproject.toml."""

import compileall
import os
import sys
import tempfile
from pathlib import Path

from Cython import Tempita
from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

if os.name != "posix":
    sys.exit("pyhalide needs POSIX threads, and gcc or clang. On Windows, install it under WSL.")

PACKAGE = Path("pyhalide")
FAST = PACKAGE / "_fast"
GENERATED = Path("build/generated")

# The vm must round as the reference does, so the compiler may not fuse or fold float operations.
STRICT_FLOATS = ["-ffp-contract=off", "-fno-fast-math", "-fno-math-errno", "-fno-trapping-math"]
FLAGS = ["-O3", "-g0", "-fwrapv", "-fno-strict-aliasing", *STRICT_FLOATS]

OPENMP_PROBE = "#include <omp.h>\nint main(void) { return omp_pause_resource_all(omp_pause_soft); }"

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
}


def expand(template: Path) -> Path:
    """Fills in a Tempita template. The result keeps its date unless its text changes."""
    text = Tempita.sub(template.read_text(), __name=str(template), HERE=str(FAST.resolve()))
    target = GENERATED / template.with_suffix("")
    if not target.exists() or target.read_text() != text:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text)
    return target


def extensions() -> list[Extension]:
    expanded = [expand(template) for template in sorted(FAST.glob("*.in"))]
    sources = {
        **{path: path for path in sorted(PACKAGE.rglob("*.pyx"))},
        **{FAST / path.name: path for path in expanded if path.suffix == ".pyx"},
    }
    modules = [
        Extension(
            ".".join(place.with_suffix("").parts),
            [str(source)],
            include_dirs=[str(FAST)],
            extra_compile_args=[*FLAGS],
            libraries=["m"],
        )
        for place, source in sources.items()
    ]
    return cythonize(
        modules,
        build_dir=str(GENERATED),
        include_path=[".", str(FAST), str(GENERATED / FAST)],
        compiler_directives=DIRECTIVES,
    )


class BuildWithOpenMP(build_ext):
    """Gives the runtime its threads, if the compiler has OpenMP."""

    def run(self) -> None:
        super().run()
        # Installers byte-compile what they copy, but not a checkout. Where Python may not write
        # bytecode itself, each import would then take three times as long.
        if self.inplace:
            for folder in ("pyhalide", "reference"):
                compileall.compile_dir(folder, quiet=1)

    def build_extension(self, extension: Extension) -> None:
        if extension.name == "pyhalide._fast.runtime":
            if self.has_openmp():
                extension.extra_compile_args.append("-fopenmp")
                extension.extra_link_args.append("-fopenmp")
            else:
                self.warn("The C compiler has no OpenMP, so parallel loops will use one thread.")
        super().build_extension(extension)

    def has_openmp(self) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text(OPENMP_PROBE)
            flags = {"output_dir": folder, "extra_postargs": ["-fopenmp"]}
            try:
                objects = self.compiler.compile([str(probe)], **flags)
                self.compiler.link_executable(objects, "probe", **flags)
            except (CompileError, LinkError):
                return False
        return True


setup(
    packages=[*find_packages(include=["pyhalide*"]), "pyhalide.reference"],
    package_dir={"pyhalide": "pyhalide", "pyhalide.reference": "reference"},
    ext_modules=extensions(),
    cmdclass={"build_ext": BuildWithOpenMP},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
