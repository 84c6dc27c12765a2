"""The conformance cases use every name that pyhalide shares with Halide."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.api import surface

ROOT = Path(__file__).parents[2]
OVERRIDDEN = {"Generator.configure", "Generator.generate"}  # it is pyhalide that calls these


def unused_by(tests):
    """The names that these cases do not use on the vm. Whether they pass is their own affair."""
    halide = pytest.importorskip("halide")
    pytest.importorskip("halide.imageio")
    shared = set(surface.walk(halide, surface.public(halide))) - OVERRIDDEN
    options = ["-p", "tests.api.recorder", "-p", "no:cacheprovider", "--tb=no", "-k", "[vm"]
    command = [sys.executable, "-m", "pytest", tests, *options]
    child = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert "\nunused:" in child.stdout, child.stdout + child.stderr
    groups = json.loads(child.stdout.rpartition("\nunused:")[2])
    implemented = (paths for paths in groups if surface.ABSENT.keys().isdisjoint(paths))
    return {path for paths in implemented for path in paths} & shared


def test_every_name_is_used():
    assert unused_by("conformance/api") == set()


def test_what_is_not_used_is_noticed():
    unused = unused_by("conformance/api/test_tails.py")
    assert not unused & {"Func.split", "Stage.split", "Buffer.set_min", "Var", "Int"}
    # A run asks a Buffer for its name and its rank, which must not count.
    assert unused >= {"Buffer.dimensions", "Stage.rfactor", "cast", "LoopLevel", "imageio.imread"}
