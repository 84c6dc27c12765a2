"""The features are the reference's counts, though no code is shared."""

from collections import Counter
from pathlib import Path

import pytest

from pyhalide.autoschedule import gpu
from pyhalide.autoschedule.gpu import walks
from tests.autoschedule.gpu import counts

SEEDS = range(24)


def test_drawn_schedules_make_the_transactions_and_conflicts_that_were_predicted():
    reached = sum(map(counts.compare, SEEDS), Counter())
    kinds = {"GPUShared", "Register", ".in_(", "atomic()", "reorder_storage"}
    assert reached.keys() >= {*kinds, "bank_conflicts", "uncoalesced_transactions"}


def test_a_prediction_that_ignores_alignment_is_noticed(monkeypatch):
    monkeypatch.setattr(walks, "_shifted", lambda phases, offset, period: phases)
    with pytest.raises(AssertionError, match="transactions"):
        for seed in SEEDS:
            counts.compare(seed)


def test_the_prediction_owes_nothing_to_the_reference():
    sources = [path.read_text() for path in Path(gpu.__file__).parent.glob("*.py")]
    assert sources and not any("pyhalide.reference" in source for source in sources)
