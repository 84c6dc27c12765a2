"""Installs the latest commit into empty environments outside the checkout, and tries it there.

`make installs` takes each way of installing, and `make matrix` each Python, from PATH.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import nox

PROJECT = nox.project.load_toml("pyproject.toml")
PYTHONS = nox.project.python_versions(PROJECT)  # from the classifiers
(NUMPY,) = PROJECT["project"]["dependencies"]
MOST_WHEEL_BYTES = 3_000_000
QUICK_TESTS = [
    *("conformance/ir", "conformance/api"),
    *("tests/api/test_arrays.py", "tests/api/test_pickling.py"),
    *("-k", "not halide and not native"),  # which would take minutes; `verify.py` runs native code
]

_scratch = tempfile.TemporaryDirectory(prefix="pyhalide-installs-")
SCRATCH = Path(_scratch.name)
CLONE = SCRATCH / "clone"

nox.options.envdir = str(SCRATCH / "environments")
nox.options.default_venv_backend = "venv"
nox.options.error_on_missing_interpreters = True


@nox.session(tags=["installs"])
def wheel(session):
    """A manylinux wheel is small and complete, and needs no compiler."""
    built = wheel_for(session)
    session.log(f"{built.name} has {built.stat().st_size:,} bytes.")
    assert "manylinux" in built.name and built.stat().st_size < MOST_WHEEL_BYTES
    with zipfile.ZipFile(built) as archive:
        names = archive.namelist()
    wanted = {
        name.replace("reference/", "pyhalide/reference/", 1)
        for name in tracked("pyhalide", "reference")
        if not name.endswith((".pyx", ".pxd", ".pxi", ".in"))
    }
    assert wanted <= set(names), f"The wheel lacks {wanted - set(names)}."
    assert any(name.endswith("/LICENSE") for name in names)
    session.install(str(built))
    verify(session)


@nox.session(tags=["installs"])
def sdist(session):
    """The sdist holds the whole project, and pip can build it."""
    built = sdist_for(session)
    with tarfile.open(built) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    wanted = {name for name in tracked() if not name.startswith(".")}
    assert wanted <= names, f"The sdist lacks {wanted - names}."
    session.install(str(built))
    verify(session)


@nox.session(tags=["installs"])
def git(session):
    """It installs from a URL. Here the compiler has no OpenMP, and the build says so."""
    compiler = clone() / "tests/install/cc_without_openmp"
    url = f"git+{clone().as_uri()}"
    log = session.run("pip", "install", "--verbose", url, env={"CC": str(compiler)}, silent=True)
    assert "The C compiler has no OpenMP" in log
    verify(session, "--serial")


@nox.session(python=PYTHONS, tags=["matrix"])
def newest_numpy(session):
    """Runs the quick tests on each Python, with the newest NumPy that it has."""
    run_tests(session, NUMPY)


@nox.session(python=PYTHONS[0], tags=["matrix"])
def oldest_numpy(session):
    """Runs the quick tests on the oldest Python and NumPy that are claimed."""
    run_tests(session, NUMPY.replace(">=", "=="))


def run_tests(session, numpy):
    session.install(str(wheel_for(session)), numpy)
    verify(session)
    session.install("pytest", "hypothesis", "cloudpickle", "pyhalide[formats,imageio]", numpy)
    # Beside the source, the tests would import that in place of what is installed.
    tests = Path(session.create_tmp(), "tests")
    shutil.copytree(clone(), tests, ignore=lambda at, _: _SOURCES if Path(at) == CLONE else ())
    session.chdir(tests)
    session.run("pytest", "--quiet", *(session.posargs or QUICK_TESTS))


_SOURCES = ("pyhalide", "reference", "pytest_pyhalide.py", "pyhalide.egg-info", "build", ".git")


def verify(session, *options):
    installed = session.run("pip", "list", "--format=freeze", silent=True, stderr=None)
    names = {line.partition("==")[0] for line in installed.split()}
    assert names - {"pip", "setuptools"} == {"pyhalide", "numpy"}, names
    with session.chdir(session.create_tmp()):
        session.run("python", str(clone() / "tests/install/verify.py"), *options)


def clone():
    if not CLONE.exists():
        subprocess.run(["git", "clone", "--quiet", Path(__file__).parent, CLONE], check=True)
    return CLONE


def tracked(*folders):
    return subprocess.check_output(
        ["git", "ls-files", *folders], cwd=clone(), text=True
    ).splitlines()


def tool(session, *arguments):
    """Runs a module of nox's own environment, so that the session's stays empty."""
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])  # for patchelf
    command = [sys.executable, "-m", *map(str, arguments)]
    session.run(*command, env={"PATH": path}, external=True, silent=True)


def sdist_for(session):
    folder = SCRATCH / "sdist"
    if not folder.exists():
        tool(session, "build", "--sdist", "--outdir", folder, clone())
    return next(folder.iterdir())


def wheel_for(session):
    """Built from the sdist, as a release's would be, and given its own copy of OpenMP."""
    plain, repaired = (SCRATCH / f"{kind}-{session.python}" for kind in ("plain", "repaired"))
    if not repaired.exists():
        source = str(sdist_for(session))
        session.run("pip", "wheel", "--no-deps", "--wheel-dir", str(plain), source, silent=True)
        tool(session, "auditwheel", "repair", "--wheel-dir", repaired, *plain.iterdir())
    return next(repaired.iterdir())
