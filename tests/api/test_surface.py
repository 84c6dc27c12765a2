"""Every public name of Halide's module is here, with its keywords, or is listed as absent."""

import inspect
import re
from importlib import resources
from pathlib import Path

import pytest

import pyhalide as hl
from tests.api import surface
from tests.api.surface import ABSENT, lookup

PAGE = Path(__file__).parents[2] / "docs" / "compatibility.md"
NOT_API = {"halide_"}  # the extension module that the package takes its names from


@pytest.fixture(scope="module")
def halide():
    pytest.importorskip("halide.imageio")
    return pytest.importorskip("halide")


def is_absent(path):
    """The methods of an absent class are absent with it, and subclasses inherit stand-ins."""
    owner, _, member = path.partition(".")
    if owner in ABSENT:
        return True
    bases = getattr(getattr(hl, owner, None), "__mro__", ())
    return any(f"{base.__name__}.{member}" in ABSENT for base in bases)


@pytest.fixture(scope="module")
def paths(halide):
    """Of what we claim to have. Halide's imageio also shows the modules that it imports."""
    names = [name for name in surface.public(halide) if name not in NOT_API]
    found = [path for path in surface.walk(halide, names) if not is_absent(path)]
    return [p for p in found if "." not in p or not inspect.ismodule(lookup(halide, p))]


def exists(path):
    owner, _, member = path.partition(".")
    if not hasattr(hl, owner):
        return False
    if not member or hasattr(holder := getattr(hl, owner), member):
        return True
    try:
        return hasattr(holder(), member)  # a field, which only instances have
    except TypeError:
        return False


def test_every_name_exists(paths):
    assert len(paths) > 1000 and "Stage.split" in paths
    assert [path for path in paths if not exists(path)] == []
    assert {path for path in paths if "." not in path} - {*hl.__all__, "imageio"} == set()


def test_enumerations_have_halides_numbers(halide, paths):
    for path in filter(exists, paths):
        if hasattr(theirs := lookup(halide, path), "__members__") and not inspect.isclass(theirs):
            ours = lookup(hl, path)
            assert (int(ours), repr(ours), str(ours)) == (int(theirs), repr(theirs), str(theirs))


def refused_calls(theirs, ours):
    offered = list(surface.our_signatures(ours))
    calls = {
        call for wanted in surface.halide_signatures(theirs) for call in surface.calls_to(wanted)
    }
    return sorted(c for c in calls if not any(surface.accepts(s, *c) for s in offered))


def test_every_call_that_halide_takes_is_taken_with_the_same_keywords(halide, paths):
    refused, compared = {}, 0
    for path in filter(exists, paths):
        theirs = lookup(halide, path)
        if inspect.isclass(theirs) and not hasattr(theirs, "__members__"):
            path, theirs = f"{path}.__init__", theirs.__init__
        if inspect.isroutine(theirs) and any(surface.halide_signatures(theirs)):
            compared += 1
            if calls := refused_calls(theirs, lookup(hl, path)):
                refused[path] = calls
    assert compared > 700
    assert refused == {}


def test_a_wrong_keyword_is_noticed(halide):
    def misspelt(a, low, max_val): ...
    def vague(*args, **keywords): ...

    assert refused_calls(halide.clamp, hl.clamp) == []
    assert refused_calls(halide.Buffer.set_min, misspelt) == [(1, ("mins",)), (2, ())]
    assert refused_calls(halide.Buffer.set_min, vague) == [(1, ("mins",))]


@pytest.mark.parametrize("path", ABSENT)
def test_what_is_absent_says_so_and_names_an_alternative(halide, path):
    assert lookup(halide, path)
    with pytest.raises(hl.HalideError, match=f"{path} is not available: ") as caught:
        lookup(hl, path)("any", arguments=[])
    assert str(caught.value).endswith(ABSENT[path].remedy)


def test_the_page_on_compatibility_lists_exactly_what_is_absent():
    section = PAGE.read_text().partition("## Not there")[2]
    first_cells = "".join(re.findall(r"^\|([^|]*)\|", section, re.MULTILINE))
    listed = set(re.findall(r"`(\w+)`", first_cells))
    assert listed == {path.rpartition(".")[2] for path in ABSENT} | NOT_API


def our_api():
    """The classes, functions, methods and properties that are public."""
    found = {}
    for path in surface.walk(hl, [*hl.__all__, "imageio"]):
        owner, _, member = path.rpartition(".")
        value = inspect.getattr_static(getattr(hl, owner), member) if owner else getattr(hl, path)
        value = getattr(value, "fget", getattr(value, "__func__", value))
        is_code = inspect.isclass(value) or inspect.isfunction(value)
        if is_code and value.__module__.startswith("pyhalide"):
            found.setdefault(value, path)
    assert len(found) > 500
    return found


def test_everything_public_has_a_docstring():
    assert [path for value, path in our_api().items() if not (value.__doc__ or "").strip()] == []


def test_everything_public_has_types_that_an_editor_can_find():
    assert (resources.files("pyhalide") / "py.typed").is_file()
    untyped = []
    for value, path in our_api().items():
        if inspect.isfunction(value):
            names = {*inspect.signature(value).parameters, "return"} - {"self", "cls"}
            untyped += [f"{path}: {name}" for name in names - value.__annotations__.keys()]
    assert untyped == []


# Each is a promise. What a tuple inherits is Python's.
OUR_OWN = {
    "oracle.Blame": "after caveat func schedule",
    "oracle.Counts": "computed loads needed peak_bytes stores",
    "oracle.Fault": "blame cause coordinates explanation func kind location",
    "oracle.Report": """branches checks faults kernels left_out notes ok raise_if_failed refused
        reproducer runs skipped subject tolerance""",
    "oracle.Run": "checks mins sizes",
    "oracle.Skipped": "mins reason sizes",
    "strategies.Directive": "args func method result update",
    "strategies.Instance": "pipeline program run sizes variables",
    "strategies.Program": "build define definitions schedule with_schedule",
    "strategies.Schedule": "apply directives of reset without",
    "BoundaryConditions": "constant_exterior mirror_image mirror_interior repeat_edge repeat_image",
    "Tuple": "",
}


@pytest.mark.parametrize("path", OUR_OWN)
def test_nothing_is_public_by_accident(path):
    value = lookup(hl, path)
    fields = (name for name in getattr(value, "__dataclass_fields__", ()) if name[0] != "_")
    assert sorted({*surface.public(value), *fields} - {*dir(tuple)}) == OUR_OWN[path].split()
