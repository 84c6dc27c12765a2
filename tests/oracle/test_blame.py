"""Bugs planted in one pass, for one Func, are traced to both."""

import ctypes
import os
import signal
import time
from dataclasses import replace

import pytest

import pyhalide as hl
from pyhalide import ir, lower
from pyhalide.analysis import index
from pyhalide.engines import native, vm
from pyhalide.engines.binding import Binding
from pyhalide.lower import passes, sliding
from pyhalide.oracle import _checker, pass_names
from tests.oracle.pipelines import calls, chain, miscompute, stores_to

SIZES = [9, 3]
FUNCS = ["first", "second", "third"]


def plant(monkeypatch, name, bug):
    """Makes a pass go on to apply `bug`."""
    if name == "build_loop_nest":
        sound = passes.build_loop_nest

        def build_loop_nest(pipeline):
            program = sound(pipeline)
            return replace(program, body=bug(program.body))

        monkeypatch.setattr(passes, name, build_loop_nest)
        return
    (step,) = {step for step in (*lower.VECTOR_PASSES, *lower.STRIP_PASSES) if step.name == name}

    def run(code):
        return bug(step.run(code))

    run.__name__ = name
    for listing in ("VECTOR_PASSES", "STRIP_PASSES"):
        steps = (replace(s, run=run) if s == step else s for s in getattr(lower, listing))
        monkeypatch.setattr(lower, listing, tuple(steps))


def blamed(p, **options):
    (fault,) = hl.check(p.third, SIZES, **{"engines": ["vm"], "thorough": True, **options}).faults
    return fault


@pytest.mark.parametrize(
    ("name", "func"),
    [
        *(("build_loop_nest", func) for func in FUNCS),
        *((name, FUNCS[n % 3]) for n, name in enumerate((*pass_names()[1:], "form_strips"))),
    ],
)
def test_a_wrong_value(monkeypatch, name, func):
    p = chain()
    target = getattr(p, func)
    plant(monkeypatch, name, miscompute(target))
    fault = blamed(p)
    assert (fault.kind, fault.func, fault.blame.after) == ("wrong_value", target.name(), name)
    assert fault.location.source.startswith(f"{func}[x, y] = ")
    assert len(calls(fault)) == (func != "third")  # one that gives it loops of its own


def one_short(func):
    def shorten(node):
        if isinstance(node, ir.For) and node.var.name == f"{func.name()}.y":
            return ir.For(node.var, node.min, index.add(node.extent, -1), *node.fields[3:])
        return node

    return lambda body: ir.rewrite(body, shorten)


def displaced(func):
    def displace(node):
        if not stores_to(node, func):
            return node
        return ir.Store(
            node.memory, ir.Add(node.index, ir.const(node.index.type, 1)), *node.fields[2:]
        )

    return lambda body: ir.rewrite(body, displace)


def small_fold(func):
    def shrink(node):
        if isinstance(node, ir.Realize) and node.array.name == func.name() and any(node.folded):
            slots = (
                index.constant(2) if f else n for n, f in zip(node.slots, node.folded, strict=True)
            )
            return ir.Realize(*node.fields[:3], tuple(slots), *node.fields[4:])
        return node

    return lambda body: ir.rewrite(body, shrink)


def lanes_reversed(func):
    def reverse(node):
        if stores_to(node, func) and node.mask is ir.TRUE and (lanes := node.value.type.lanes) > 1:
            value = ir.Shuffle((node.value,), tuple(range(lanes))[::-1])
            return ir.Store(node.memory, node.index, value, node.mask)
        return node

    return lambda body: ir.rewrite(body, reverse)


@pytest.mark.parametrize(
    ("bug", "name", "func", "kind"),
    [
        (one_short, "build_loop_nest", "first", "uninitialized"),
        (one_short, "partition_loops", "first", "uninitialized"),
        (one_short, "free_early", "third", "uninitialized"),
        (small_fold, "build_loop_nest", "second", "fold"),
        (displaced, "flatten_storage", "first", "out_of_bounds"),
        (displaced, "hoist_invariants", "third", "out_of_bounds"),
        (lanes_reversed, "vectorize_loops", "first", "wrong_value"),
    ],
)
def test_other_bugs(monkeypatch, bug, name, func, kind):
    p = chain()
    target = getattr(p, func)
    plant(monkeypatch, name, bug(target))
    fault = blamed(p)
    assert (fault.kind, fault.blame.func, fault.blame.after) == (kind, target.name(), name)
    assert len(fault.coordinates) == 2


def test_a_stray_read_is_blamed_on_the_reader(monkeypatch):
    def stray(node):
        if isinstance(node, ir.Call) and node.array.name == p.first.name():
            return ir.Call(node.array, (node.coordinates[0], index.add(node.coordinates[1], 1)))
        return node

    p = chain()
    plant(monkeypatch, "build_loop_nest", lambda body: ir.rewrite(body, stray))
    fault = blamed(p)
    assert (fault.kind, fault.func) == ("out_of_bounds", p.first.name())
    assert fault.blame.func == p.second.name()


def test_a_read_that_a_late_pass_moves_out_of_storage_is_blamed_on_the_reader(monkeypatch):
    def stray(node):
        if isinstance(node, ir.Load) and node.memory.name == p.second.name():
            return node.replace(index=index.add(node.index, 1000))
        return node

    p = chain()
    plant(monkeypatch, "drop_hints", lambda body: ir.rewrite(body, stray))
    fault = blamed(p)
    assert (fault.kind, fault.func) == ("out_of_bounds", p.second.name())
    assert fault.blame.func == p.third.name()


def test_a_pass_that_fails_on_a_func_only_where_it_is_placed(monkeypatch):
    def fussy(body):
        for loop in ir.find(body, ir.For):
            is_shared = loop.var.name == f"{p.third.name()}.y"
            if is_shared and any(stores_to(stmt, p.second) for stmt in ir.substatements(loop)):
                raise KeyError("not here")
        return body

    p = chain()
    plant(monkeypatch, "drop_hints", fussy)
    fault = blamed(p)
    assert (fault.kind, fault.func) == ("crash", p.second.name())


def test_the_fewest_directives_reproduce_it(monkeypatch):
    p = chain()
    plant(monkeypatch, "vectorize_loops", lanes_reversed(p.first))
    fault = blamed(p)
    assert calls(fault) == [("first", "compute_root"), ("first", "vectorize")]
    fault.blame.schedule.apply(p.third)
    assert blamed(p).kind == "wrong_value"


def test_a_late_pass_is_found_by_way_of_a_fast_engine(monkeypatch):
    p = chain()
    plant(monkeypatch, "partition_loops", miscompute(p.second))
    monkeypatch.setattr(_checker, "_QUICK", 0)
    report = hl.check(p.third, SIZES, engines=["vm"])
    assert report.checks == ("algorithm", "reference", "vm")
    assert (report.faults[0].func, report.faults[0].blame.after) == (
        p.second.name(),
        "partition_loops",
    )


@pytest.mark.parametrize(("engine", "func"), [(vm, "first"), (vm, "second"), (native, "third")])
def test_a_wrong_engine(monkeypatch, engine, func):
    p, sound, name = chain(), engine.compile_program, engine.__name__.rpartition(".")[2]
    bug = miscompute(getattr(p, func))
    monkeypatch.setattr(
        engine, "compile_program", lambda code: sound(replace(code, body=bug(code.body)))
    )
    fault = blamed(p, engines=[name])
    assert (fault.func, fault.blame.after) == (getattr(p, func).name(), name)


def test_an_engine_that_raises(monkeypatch):
    sound = vm.compile_program

    def compile_program(program):
        if program.body.has & ir.Has.PARALLEL_LOOP:
            raise KeyError("threads")
        return sound(program)

    monkeypatch.setattr(vm, "compile_program", compile_program)
    p = chain()
    fault = blamed(p)
    assert (fault.kind, fault.func, fault.blame.after) == ("crash", p.first.name(), "vm")
    assert calls(fault) == [("first", "compute_root"), ("first", "parallel")]


def test_an_engine_that_kills_its_process(monkeypatch):
    sound = vm.compile_program

    def compile_program(program):
        kernel = sound(program)
        if program.body.has & ir.Has.PARALLEL_LOOP:
            return replace(
                kernel, entry=ctypes.cast(ctypes.CDLL(None).abort, ctypes.c_void_p).value
            )
        return kernel

    monkeypatch.setattr(vm, "compile_program", compile_program)
    p = chain()
    fault = blamed(p)
    assert (fault.kind, fault.func, fault.blame.after) == ("crash", p.first.name(), "vm")
    assert "The vm engine kills its process, with SIGABRT." in fault.explanation
    assert calls(fault) == [("first", "compute_root"), ("first", "parallel")]


def test_an_engine_that_hangs_is_stopped_once(monkeypatch):
    monkeypatch.setattr(Binding, "run", lambda *_: signal.pause())
    report = hl.check(chain().third, SIZES, engines=["vm"], timeout=0.1)
    (fault,) = report.faults
    assert (fault.kind, fault.blame.after, fault.blame.schedule) == ("crash", "vm", None)
    assert "The vm engine gives no answer in 0.1 seconds." in fault.explanation
    assert "timeout=0.1" in report.reproducer()


def test_ctrl_c_stops_an_engine_that_hangs(monkeypatch, tmp_path):
    def hang(*_):
        (tmp_path / "pid").write_text(str(os.getpid()))
        time.sleep(0.1)  # for the parent to learn whom it has started
        os.kill(os.getppid(), signal.SIGINT)
        signal.pause()

    monkeypatch.setattr(Binding, "run", hang)
    with pytest.raises(KeyboardInterrupt):
        blamed(chain())
    with pytest.raises(ChildProcessError):
        os.waitpid(int((tmp_path / "pid").read_text()), os.WNOHANG)


def test_an_engine_that_fails_an_assertion_that_holds_is_not_a_skip(monkeypatch):
    def refuse(node):
        return (
            node.replace(condition=ir.Not(node.condition)) if type(node) is ir.AssertStmt else node
        )

    sound = vm.compile_program
    monkeypatch.setattr(
        vm, "compile_program", lambda code: sound(replace(code, body=ir.rewrite(code.body, refuse)))
    )
    assert blamed(chain(), reference=False).kind == "crash"


def test_storage_that_has_no_room_for_a_tail_is_to_blame_and_not_the_tail(monkeypatch):
    def shrink(node):
        if isinstance(node, ir.Realize) and node.array.name == source.name():
            return node.replace(extents=(index.constant(5),), slots=(index.constant(5),))
        return node

    x, xi = hl.vars("x xi")
    source, rounded, top = hl.Func("source"), hl.Func("rounded"), hl.Func("top")
    source[x] = x * x
    rounded[x] = source[x] + 1
    top[x] = rounded[x] * 2
    source.compute_root()
    rounded.compute_root().split(x, x, xi, 4, hl.TailStrategy.RoundUp)
    plant(monkeypatch, "build_loop_nest", lambda body: ir.rewrite(body, shrink))
    (fault,) = hl.check(top, [5], engines=[]).faults
    assert (fault.kind, fault.coordinates) == ("out_of_bounds", (5,))
    assert fault.blame.func == source.name()


def test_an_engine_that_strays_is_fenced_in(monkeypatch):
    p, sound = chain(), vm.compile_program
    bug = displaced(p.third)
    monkeypatch.setattr(
        vm, "compile_program", lambda code: sound(replace(code, body=bug(code.body)))
    )
    fault = blamed(p)
    assert (fault.kind, fault.func, fault.coordinates) == ("out_of_bounds", p.third.name(), (0, 3))


def test_a_pass_that_breaks_the_rules_of_the_ir(monkeypatch):
    def drop_allocations(body):
        return ir.rewrite(body, lambda node: ir.NOTHING if isinstance(node, ir.Allocate) else node)

    plant(monkeypatch, "free_early", drop_allocations)
    fault = blamed(chain())
    assert (fault.kind, fault.blame.after) == ("crash", "free_early")
    assert "is not in scope" in fault.explanation


def test_without_the_reference_blame_says_what_it_cannot_tell(monkeypatch):
    p = chain()
    plant(monkeypatch, "drop_hints", miscompute(p.first))
    fault = blamed(p, reference=False)
    assert (fault.func, fault.blame.after) == (p.first.name(), "vm")
    assert "any pass before that" in str(fault)


def test_a_tail_that_overwrites_what_was_right_is_to_blame_and_not_its_reader(monkeypatch):
    x, xo, xi = hl.vars("x xo xi")
    window, total = hl.Func("window"), hl.Func("total")
    window[x] = x * x
    window[x] += 100
    total[x] = window[x - 1] + window[x]
    total.split(x, xo, xi, 2)
    window.store_root().compute_at(total, xo).split(x, xo, xi, 3, hl.TailStrategy.ShiftInwards)
    assert hl.check(total, [8], engines=[]).ok
    monkeypatch.setattr(sliding, "_tails", lambda *_: (1, True))  # as if none were shifted
    (fault,) = hl.check(total, [8], engines=[]).faults
    assert (fault.kind, fault.func) == ("wrong_value", window.name())


def test_a_tail_that_spoils_a_window_is_to_blame_and_not_what_it_read(monkeypatch):
    x, xo, xi = hl.vars("x xo xi")
    source, window, total = hl.Func("source"), hl.Func("window"), hl.Func("total")
    source[x] = x * x
    window[x] = source[x] + 1
    total[x] = window[x - 1] + window[x]
    total.split(x, xo, xi, 5)
    window.store_root().compute_at(total, xo).split(x, xo, xi, 3)
    source.compute_at(total, xo)
    assert hl.check(total, [17], engines=[]).ok
    monkeypatch.setattr(sliding, "_tails", lambda *_: (1, True))  # as if none were shifted
    (fault,) = hl.check(total, [17], engines=[]).faults
    assert (fault.kind, fault.func) == ("uninitialized", source.name())
    assert fault.blame.func == window.name()
