"""A sample of the campaign, and that it notices a wrong schedule and resumes."""

import json
from collections import Counter

import pytest

from pyhalide.autoschedule.script import Script
from pyhalide.workers import Child, Crashed
from tests.autoschedule import campaign

SEEDS = (1, 2, 8, 11, 12, 13, 14, 15, 17, 18, 19, 22, 23)  # of the first, the quick ones


def test_generated_programs_get_schedules_that_check_passes():
    reached = sum((campaign.examine(seed) for seed in SEEDS), Counter())
    kinds = {"RDoms", "several outputs", "one-element outputs"}
    assert reached.keys() >= {*kinds, "compute_at", "parallel", "rfactor", "unroll", "vectorize"}


def test_a_schedule_that_needs_larger_buffers_is_noticed(monkeypatch):
    text = Script.__str__
    monkeypatch.setattr(Script, "__str__", lambda self: text(self).replace("GuardWithIf", "Auto"))
    with pytest.raises(campaign.Failed, match="Auto"):
        for seed in SEEDS:
            if campaign.program_for(seed)._supplies_buffers:
                campaign.examine(seed)


def test_a_crash_is_recorded_and_the_campaign_goes_on(tmp_path, monkeypatch):
    def crash(*_):
        raise Crashed("exit status -9")

    monkeypatch.setattr(Child, "call", crash)
    monkeypatch.setattr(campaign, "program_for", crash)
    assert campaign.main([str(tmp_path), "--programs", "2"]) == 1
    assert "exit status -9" in (tmp_path / "seed_1.py").read_text()


def test_it_goes_on_from_where_it_stopped(tmp_path, capsys):
    state = {"programs": 7, "seconds": 1, "reached": {}, "failures": [2]}
    identity = {"schedules": ["searched", "drawn"]}
    head = {"format": "the autoscheduling campaign", "version": 1, "identity": identity}
    (tmp_path / "state.json").write_text(json.dumps(head | state))
    assert campaign.main([str(tmp_path), "--programs", "8", "--native", "0"]) == 1
    printed = capsys.readouterr().out
    assert "8 programs" in printed and "Failures: 2\n" in printed
