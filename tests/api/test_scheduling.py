"""What directives leave in the frozen graph and in the log."""

import pytest

import pyhalide as hl
from conformance.api.scheduling import blur, scheduled
from pyhalide import ir
from pyhalide.api import internals


def frozen(func, output):
    return internals.frozen(output).func_of[func._func.array]


@pytest.mark.parametrize(
    "schedule",
    [
        "g.specialize(n > 0)",
        "g.specialize(True).specialize(True).split(x, xo, xi, n)",
        "f.compute_root(); g.prefetch(f, y, y, n)",
        "f.compute_root().bound_storage(x, n)",
        "f.compute_at(g, y).hoist_storage_root().ring_buffer(n)",
        "f.compute_root().memoize(hl.EvictionKey(n))",
        "f.split(x, xo, xi, n).clone_in(g).compute_root(); hl.Stage(f)",
    ],
)
def test_a_param_that_only_a_directive_mentions_is_found(schedule):
    pipeline = scheduled(blur(hl), schedule)
    assert [param.var.name for param in internals.frozen(pipeline.g).params] == ["n"]


@pytest.mark.parametrize(
    "line",
    [
        "g.gpu_tile(x, t, xi, yi, 2, n)",
        "g.gpu(y, t)",
        "g.specialize(n)",
        "g.specialize(on).tile(x, t, xi, yi, 2, n)",
        "g.compute_with(level)",
        "g.prefetch(f, y, y, n, 'Clamp')",
        "g.ring_buffer(0)",
        "g.clone_in([f, g])",
    ],
)
def test_a_refused_directive_changes_nothing(line):
    pipeline = scheduled(blur(hl), "g.specialize(on); level = hl.LoopLevel(f, y, 0)")
    stages = pipeline.g._func.plan.stages
    with pytest.raises((hl.HalideError, TypeError)):
        scheduled(pipeline, line)
    assert pipeline.g._func.plan.stages == stages
    assert {entry.name for entry in internals.directives_of(pipeline.g)} == {"specialize"}
    assert [param.var.name for param in internals.frozen(pipeline.g).params] == ["on"]
    pipeline.level.set(hl.LoopLevel.root())


def test_the_log_says_which_specialization_was_called():
    pipeline = scheduled(blur(hl), "g.specialize(on).specialize(n > 1).gpu_tile(x, xi, 2)")
    calls = [(e.name, list(map(str, e.conditions))) for e in internals.directives_of(pipeline.g)]
    on, large = str(hl.Expr(pipeline.on)), str(pipeline.n > 1)
    assert calls == [("specialize", []), ("specialize", [on]), ("gpu_tile", [on, large])]


def test_a_reset_drops_specializations_and_keeps_tracing():
    pipeline = scheduled(blur(hl), "fast = g.trace_stores().specialize(on)")
    internals.reset_schedule(pipeline.g)
    func = frozen(pipeline.g, pipeline.g)
    assert func.tracing.stores
    assert not func.stages[0].specializations
    with pytest.raises(hl.HalideError, match="no longer in its schedule"):
        pipeline.fast.parallel(pipeline.x)


def test_trust_in_an_atomic_is_copied_to_a_specialization_and_not_back():
    x, r, f = hl.Var("x"), hl.RDom([(0, 4)]), hl.Func("f")
    first, second = hl.Param(hl.Bool(), "first"), hl.Param(hl.Bool(), "second")
    f[x] = 0
    f[x] = 2 * f[x] + r.x
    trusted = f.update().atomic().specialize(first).atomic(True)
    assert trusted.specialize(second).parallel(r.x).get_schedule().dims()[0].for_type == "parallel"
    with pytest.raises(hl.HalideError, match="can't prove associativity"):
        f.update().parallel(r.x)


def test_rfactor_sends_prefetches_with_the_reads_and_keeps_the_fusion():
    x, u = hl.vars("x u")
    r, image = hl.RDom([(0, 4), (0, 4)]), hl.ImageParam(hl.Int(32), 2, "image")
    f, other = hl.Func("f"), hl.lambda_func(x, x)
    f[x] = 0
    f[x] += image[r.x + x, r.y]
    partial = f.update().prefetch(image, x, x).compute_with(other, x).rfactor(r.y, u)
    schedules = [frozen(func, f).stages[1].schedule for func in (partial, f)]
    assert [(len(s.prefetches), bool(s.fusion)) for s in schedules] == [(1, False), (0, True)]


def test_every_memory_type_is_recorded():
    pipeline = blur(hl)
    for public in hl.MemoryType:
        recorded = frozen(pipeline.f.store_in(public), pipeline.g).schedule.memory_type
        assert isinstance(recorded, ir.MemoryType)
        assert recorded.name.replace("_", "") == public.name.upper()


def test_a_func_takes_no_update_that_its_clone_would_lack():
    x = hl.Var("x")
    f, g = hl.funcs("f g")
    f[x] = x
    f.clone_in(g)
    with pytest.raises(hl.HalideError, match="cannot be given a new update"):
        f[x] += 1
