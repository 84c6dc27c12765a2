"""Random programs as C give the same bits under sanitizers, and on AArch64."""

import json
import re

import pytest

from pyhalide.graph import Region
from pyhalide.ir import INT32
from pyhalide.strategies._choices import Recorded
from pyhalide.strategies._definitions import Scope
from pyhalide.strategies._draw import draw_program
from pyhalide.strategies._program import Output, Program
from tests.random import compiled, compiled_campaign
from tests.random.compiled import TOOLCHAINS, Case

SEEDS = {"gcc-sanitized": range(0, 4), "clang-sanitized": range(4, 8), "aarch64": range(8, 12)}
RAMP = "x, f = hl.Var(), hl.Func()\nf[x] = x"


def require(name):
    if missing := TOOLCHAINS[name].missing:
        pytest.skip(f"{missing[0]} is not installed")


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("compiled")


@pytest.mark.parametrize("name", SEEDS)
def test_compiled_programs_agree_with_the_algorithm(name, scratch):
    require(name)
    for seed in SEEDS[name]:
        case = Case(draw_program(Recorded(seed), Scope(max_funcs=4, large=seed % 2 == 0)))
        failure = case.check(name, seed, scratch)
        assert failure is None, f"{failure}\n{case.program}"


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("HOST[-1] = 0;", "heap-buffer-overflow"),
        ("HOST[0] = 1 << (32 + HOST[0]);", "shift exponent"),
        ("int idle;", "unused-variable"),
        ("HOST[0] ^= 1;", "wrong value"),
    ],
)
def test_a_fault_in_the_c_is_noticed(fault, kind, scratch, monkeypatch):
    require("gcc-sanitized")

    def write_faulty(case, path, target):
        write_c(case, path, target)
        text = path.read_text()
        host = re.findall(r"\*(\w+_buffer)\) \{", text)[-1] + "->host"
        ending = f"TRY(\\1); {fault.replace('HOST', host)} return 0;"
        path.write_text(re.sub(r"(?s)return (pipeline_run\(.*?\));", ending, text))

    write_c, program = Case.write_c, Program(RAMP, (Output("f", (INT32,), Region((0,), (4,))),))
    monkeypatch.setattr(Case, "write_c", write_faulty)
    assert kind in Case(program).check("gcc-sanitized", 1000 + len(kind), scratch).kind


def test_a_campaign_resumes_and_keeps_what_fails(tmp_path, monkeypatch):
    seeds = []

    def check(case, name, seed, folder):
        seeds.append(seed)
        return compiled.Failure(name, "planted", "") if seed == 2 else None

    monkeypatch.setattr(Case, "check", check)
    shares = [word for name in TOOLCHAINS for word in (f"--{name}", str(int(name == "gcc")))]
    assert compiled_campaign.main([str(tmp_path), *shares, "--seed", "1", "--programs", "1"]) == 0
    assert compiled_campaign.main([str(tmp_path), *shares, "--programs", "2"]) == 1
    state = json.loads((tmp_path / "state.json").read_text())
    assert (seeds, state["failures"]) == ([1, 2], {"gcc: planted": [2]})
    assert "pipeline_argv" in (tmp_path / "seed_2_gcc.c").read_text()
    assert "pipeline.realize(" in (tmp_path / "seed_2_gcc.py").read_text()
