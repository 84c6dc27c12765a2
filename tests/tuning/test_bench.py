"""The right answer, the verdict on an output, and who has the machine."""

import threading
from concurrent.futures import CancelledError

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.api import context
from pyhalide.engines.executable import Executable
from pyhalide.tuning import answer, machine, tasks, timing
from pyhalide.tuning.answer import Judge, right_answer
from pyhalide.tuning.bench import Bench
from pyhalide.tuning.plan import Plan
from pyhalide.tuning.subject import Subject
from pyhalide.workers import Crashed, Hung

x = hl.Var("x")
DATA = np.random.default_rng(0).random(256, np.float32)
FACTORED = """import pyhalide as hl; f, a, b = pipeline.get_func(0), hl.RVar("a"), hl.RVar("b")
f.update().split(f.rvars()[0], a, b, 8).rfactor(b, hl.Var("lane")).compute_root()"""


@pytest.fixture(autouse=True)
def own_names(monkeypatch):
    monkeypatch.setattr(context, "_uses_of_name", {})


def subject_of(func, outputs):
    return Subject(Plan.of(hl.Pipeline(func), outputs, 1, 60))


def total():
    r, sums = hl.RDom([(0, 200)]), hl.Func("sums")
    sums[x] = 0.0
    sums[x] += hl.Buffer(DATA)[x + r]
    return sums


def ran(subject, source):
    """The scheduled pipeline, and the output that it has filled."""
    pipeline = subject.scheduled(source)
    subject.rewind()
    Executable(pipeline).run(subject.arguments, "vm")
    return pipeline, subject.arguments.views[pipeline.outputs[0]][0].data


@pytest.mark.parametrize(("affordable", "engine"), [(20, "algorithm"), (0, "vm")])
def test_the_right_answer_names_its_engine(monkeypatch, affordable, engine):
    monkeypatch.setattr(answer, "_AFFORDABLE", affordable)
    found = right_answer(subject_of(total(), [3]))
    assert found.engine == engine
    assert found.results[0].tolist() == [DATA[k : k + 200].cumsum()[-1] for k in range(3)]


def test_only_a_schedule_that_reorders_a_sum_may_round_it_differently():
    subject = subject_of(total(), [40])
    found = right_answer(subject)
    judge = Judge(subject, found)
    pipeline, output = ran(subject, "")
    assert judge.objection(pipeline) is None
    output[5] = np.nextafter(output[5], np.float32(0))
    assert "sums is wrong in 1 of its 40 cells" in judge.objection(pipeline)

    pipeline, output = ran(subject, FACTORED)
    assert (output != found.results[0]).any() and judge.objection(pipeline) is None
    output[5] *= 1.001
    assert "sums[5] is" in judge.objection(pipeline)


def test_the_rounding_of_a_long_sum_does_not_excuse_a_lost_piece(monkeypatch):
    monkeypatch.setattr(answer, "_AFFORDABLE", 0)
    r, sums = hl.RDom([(0, 1 << 18)]), hl.Func("sums")
    sums[x] = 0.0
    sums[x] += hl.Buffer(DATA)[r % 256]
    subject = subject_of(sums, [1])
    judge = Judge(subject, right_answer(subject))
    pipeline, output = ran(subject, FACTORED)
    assert judge.objection(pipeline) is None
    output *= 127 / 128
    assert "off by over 0.1% on average" in judge.objection(pipeline)


def test_an_output_in_place_starts_afresh_for_each_candidate():
    doubled, buffer = hl.Func("doubled"), hl.Buffer(np.arange(6, dtype=np.int32))
    doubled[x] = hl.undef(hl.Int(32))
    doubled[x] *= 2
    buffer.set_min([-2])
    subject = subject_of(doubled, [buffer])
    judge = Judge(subject, right_answer(subject))
    for _ in range(2):
        pipeline, output = ran(subject, "")
        assert output.tolist() == [0, 2, 4, 6, 8, 10] and judge.objection(pipeline) is None
    subject.rewind()
    assert judge.objection(pipeline)


def test_a_plan_keeps_only_the_bounds_of_a_schedule():
    sums = total().bound(x, 0, 3).vectorize(x, 2)
    Plan.of(hl.Pipeline(sums), [3], 1, 60)
    assert [one.method for one in hl.strategies.Schedule.of(sums).directives] == ["bound"]


def test_a_race_takes_turns_and_gives_the_fastest_run_of_each(monkeypatch):
    clock, order = [0], []

    def runner(name, *times):
        left = iter(times)

        def run():
            order.append(name)
            clock[0] += next(left)

        return run

    monkeypatch.setattr(timing, "perf_counter", lambda: clock[0])
    runs = [runner("a", 9, 3, 1, 2, 4, 4, 4), runner("b", 50, 40, 41, 42)]
    assert timing.race(runs, 3, 5, 60) == [[3, 1, 4], [40, 41]] and "".join(order) == "aabbaaabbaa"


def test_one_lucky_turn_does_not_beat_the_first():
    first, lucky, steady, never_as_fast = [10, 20, 20], [5, 22, 22], [9, 18, 18], [12, 12, 12]
    times = timing.against_first([first, lucky, steady, never_as_fast])
    assert times == pytest.approx([10, 11, 9, 12])


def is_free(alone):
    try:
        with machine.held(alone, is_cancelled=lambda: True):
            return True
    except CancelledError:
        return False


def test_a_timing_has_the_machine_to_itself():
    with machine.held(alone=True):
        assert not is_free(alone=True) and not is_free(alone=False)
    with machine.held(alone=False):
        assert not is_free(alone=True) and is_free(alone=False)
    assert is_free(alone=True)


def test_no_compile_overtakes_a_timing_that_waits():
    is_waiting = threading.Event()

    def time_something():
        with machine.held(True, is_cancelled=is_waiting.set):
            pass

    with machine.held(alone=False):
        (thread := threading.Thread(target=time_something)).start()
        assert is_waiting.wait(600) and not is_free(alone=False)
    thread.join()


def test_a_task_times_only_with_the_machine_to_itself():
    states = {}

    class Child:
        is_cancelled = False

        def call(self, function, *args, seconds):
            states[args[0] if callable(args[0]) else function] = is_free(False), is_free(True)
            return ["a"] if args[0] is Bench.keep else None

    tasks.race(Child(), Plan("", (), 1, 60), None, ["a"], tasks.BRIEF, None)
    assert states.pop(Bench.race) == (False, False)
    assert Bench.compile in states and set(states.values()) == {(True, False)}


class Unlucky:
    """Stands in for a Child in which one step of the rival's goes wrong, once for each mishap."""

    is_cancelled = False

    def __init__(self, step, *mishaps):
        self.step, self.mishaps = step, list(mishaps)

    def call(self, function, step, *args, seconds):
        if step is self.step and "rival" in args[0] and self.mishaps:
            raise self.mishaps.pop()(f"{seconds:g}")
        return args[0] if step is Bench.keep else [1, 2] if step is Bench.race else None

    def close(self):
        pass

    def race(self, usual):
        return tasks.race(self, Plan("", (), 1, 60), None, ["sound", "rival"], tasks.BRIEF, usual)


@pytest.mark.parametrize(
    ("step", "usual", "reason"),
    [
        (Bench.compile, 0.5, "Compiling it gives 60."),
        (Bench.run, None, "Running it gives 60."),
        (Bench.run, 0.5, "Running it gives 12."),
        (Bench.run, 10, "Running it gives 60."),
        (Bench.race, 0.5, "Timing it gives 144.4."),
    ],
)
def test_a_hang_is_blamed_on_the_rival_after_the_seconds_that_its_step_gets(step, usual, reason):
    assert Unlucky(step, Hung).race(usual) == (1, reason)


@pytest.mark.parametrize("step", [Bench.compile, Bench.run, Bench.race])
def test_a_death_counts_only_the_second_time(step):
    assert Unlucky(step, Crashed).race(1) == [1, 2]
    position, reason = Unlucky(step, Crashed, Crashed).race(1)
    assert position == 1 and "kills its process" in reason


def test_a_worker_numbers_the_funcs_as_the_command_does():
    """Funcs of one name are told apart by the order in which they were made."""
    parts = [hl.Func(name) for name in ("part", "part", "part", *["z"] * 11)] + [
        hl.Func(),
        hl.Func(),
    ]
    for number, part in enumerate(parts):
        part[x] = x + number
    parts[2][x] += parts[-1][x]
    out = hl.Func("out")
    out[x] = sum(part[x] for part in parts[::-1])
    pipeline = hl.Pipeline(out)
    subject = Subject(Plan.of(pipeline, [1], 1, 60))
    for index in range(len(parts)):
        source = f"f = pipeline.get_func({index}); f.compute_root().unroll(f.args()[0], 7)"
        (theirs,) = (f for f in subject.scheduled(source).funcs if f.stages[0].schedule.steps)
        ours = pipeline.get_func(index)._func.plan.stages[0]
        assert str(theirs.stages[0].written.values[0]) == str(ours.written.values[0])
