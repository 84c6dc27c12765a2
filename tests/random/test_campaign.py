"""The campaign's own machinery: it must notice failures, shrink them, and carry on."""

import json
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.strategies._choices import Recorded
from pyhalide.strategies._definitions import Scope
from pyhalide.strategies._draw import draw_program
from pyhalide.strategies._shrink import replayed, shrink
from pyhalide.workers import Crashed
from tests.random import campaign, checks
from tests.random.reach import fault_checks_reached

VM_ONLY = ["--reference=0", "--native=0", "--passes=0", "--optional=0", "--mutants=0"]


def draw(choices):
    return draw_program(choices, Scope())


def test_difference_compares_bits_but_not_nan_payloads():
    nans = np.array([0x7FC00000, 0x7FC00001], np.uint32).view(np.float32)
    assert checks.difference([nans], [nans[::-1]]) is None
    assert "1 of 1 cells" in checks.difference([np.array([0.0])], [np.array([-0.0])])
    assert "is nan, not 1.0" in checks.difference([np.array(1.0)], [np.array(np.nan)])
    assert "int16" in checks.difference([np.zeros(2, np.uint16)], [np.zeros(2, np.int16)])


def test_shrinking_keeps_only_what_the_failure_needs():
    def fails(program):
        return any(each.method == "fold_storage" for each in program.schedule.directives)

    choices = next(c for c in map(Recorded, range(200)) if fails(draw(c)))
    program = shrink(choices.recording, partial(replayed, draw), fails)
    assert fails(program)
    assert program.definitions.count("hl.Func(") <= 3
    assert len(program.schedule.directives) <= 4
    assert len(str(program)) < len(str(draw(Recorded(choices.recording))))


def test_a_campaign_resumes_where_it_stopped(tmp_path):
    assert campaign.main([str(tmp_path), "--programs=2", *VM_ONLY]) == 0
    assert campaign.main([str(tmp_path), "--programs=5", *VM_ONLY]) == 0
    state = json.loads((tmp_path / "state.json").read_text())
    assert (state["next_seed"], state["checks"]) == (5, {"vm agreed": 5})

    (tmp_path / "state.json").write_text(json.dumps(state | {"version": 0}))
    with pytest.raises(SystemExit, match="version 0"):
        campaign.main([str(tmp_path)])


def test_a_crash_is_written_out_as_a_shrunk_script_that_runs(tmp_path):
    class CrashesOnSplits:
        def call(self, _, program, *args):
            if ".split(" in str(program):
                raise Crashed("exit status -11")
            return "agreed", None, set()

    shares = dict.fromkeys(campaign.SHARES, 0) | {"vm": 1}
    run = campaign.Campaign(tmp_path, shares, CrashesOnSplits(), None, 1)
    for seed in range(8):
        run.run(seed)
    assert len(run.state.failures["vm: exit status -11"]) > 1
    (script,) = tmp_path.glob("seed_*.py")
    assert script.read_text().count(".split(") == 1
    subprocess.run([sys.executable, script], check=True)


def test_it_notes_the_fault_checks_that_a_run_reaches():
    x, f = hl.Var("x"), hl.Func()
    f[x] = x + 1
    with fault_checks_reached() as serial:
        f.realize([3], engine="reference")
    with fault_checks_reached() as parallel:
        f.parallel(x).realize([3], engine="reference")
    assert "out_of_bounds: an address" in serial
    assert {name for name in parallel - serial if "race" in name} == {
        "race: an access in a parallel loop"
    }
