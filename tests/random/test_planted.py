"""The planted bugs still fit the source, and a few are hunted down from start to finish."""

import importlib.util
from pathlib import Path

import pytest

from pyhalide.workers import Child
from tests.random.planted.bugs import BUGS
from tests.random.planted.hunt import Corpus, hunt


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return Corpus(tmp_path_factory.mktemp("programs"))


@pytest.fixture(scope="module")
def clean():
    with Child() as child:
        yield child


@pytest.mark.parametrize("bug", BUGS.values(), ids=BUGS)
def test_the_fragment_is_there_exactly_once(bug):
    source = Path(importlib.util.find_spec(bug.module).origin).read_text()
    changed = bug.applied_to(source)
    assert changed != source
    compile(changed, bug.module, "exec")


def test_a_fragment_that_has_gone_or_doubled_is_refused():
    bug = BUGS["fold_too_small"]
    for source in ("most + 1", "most - 1, most - 1"):
        with pytest.raises(LookupError, match="fold_too_small"):
            bug.applied_to(source)


@pytest.mark.parametrize("name", ["window_skips_a_row", "interior_one_too_long"])
def test_a_bug_in_lowering_is_caught_and_blamed(name, corpus, clean):
    found = hunt(BUGS[name], corpus, range(40), clean)
    assert found and found["is_blamed"], found


@pytest.mark.parametrize(
    ("name", "kind"),
    [("barrier_between_stages_dropped", "race"), ("copy_to_host_skipped", "stale_copy")],
)
def test_a_bug_in_forming_kernels_is_caught_and_blamed(name, kind, clean, tmp_path):
    found = hunt(BUGS[name], Corpus(tmp_path, gpu=True), range(40), clean)
    assert found and found["is_blamed"] and found["kind"] == kind, found


def test_a_bug_in_the_vm_is_caught_and_blamed(corpus, clean):
    found = hunt(BUGS["float_divided_by_product"], corpus, range(1, 40), clean)
    assert found and (found["kind"], found["after"]) == ("wrong_value", "vm"), found


def test_a_harmless_change_is_not_caught(corpus, clean):
    harmless = BUGS["fold_too_small"]._replace(new="most + 1")
    assert hunt(harmless, corpus, range(5), clean) is None
