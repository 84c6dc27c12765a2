"""Nothing is kept for each call, or for each pipeline. `make endurance` has larger numbers."""

import ast
import gc
import weakref

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.engines import executable_for
from tests.robustness.endurance import Usage
from tests.robustness.pipelines import slope
from tests.robustness.processes import python


def measured(*expressions):
    """In a process of its own, where no other test's threads or garbage come and go."""
    output = python(
        "from tests.robustness.endurance import *\n"
        "hl.engines.variants._LONG_RUN = float('inf')\n"  # or what is kept depends on speed
        f"print([tuple(usage) for usage in [{', '.join(expressions)}]])"
    )
    return [Usage(*row) for row in ast.literal_eval(output)]


def test_calls(fast_engine):
    (grown,) = measured(f"growth(calls({fast_engine!r}), 1200, 4000)")
    assert grown.blocks < 1000  # fewer than one for each call of any one kind
    assert grown.heap_kib < 1000 * 32 >> 10  # and less than malloc's smallest piece for each
    assert (grown.nodes, grown.libraries, grown.files) == (0, 0, 0)


def test_pipelines(engine, cache_folder):
    step = f"pipelines({engine!r})"
    dropped, kept = measured(
        f"growth({step}, 2, 6, hl.engines.executable_for.cache_clear)", f"growth({step}, 1, 2)"
    )
    assert (dropped.nodes, dropped.libraries, dropped.files) == (0, 0, 0)
    assert kept.nodes > 0 and kept.libraries == (2 if engine == "native" else 0)


def test_a_result_is_freed_without_waiting_for_the_cycle_collector(fast_engine):
    func = slope(1)
    gc.disable()
    try:
        for _ in range(5):
            memory = weakref.ref(func.realize([6, 5], engine=fast_engine)._storage.data.base)
            assert memory() is None
    finally:
        gc.enable()


class Owner:
    """A pipeline refers to one of its methods, and it refers to the pipeline."""

    def __init__(self, use):
        x, stage, self.func = hl.Var("x"), hl.Func(), hl.Func()
        if use == "extern":
            stage.define_extern(self.count, [], hl.Int(32), 1)
        else:
            stage[x] = x
            stage.trace_stores()
            self.func.set_trace_handler(self.ignore)
        self.func[x] = stage[x] * 2
        stage.compute_root()

    def count(self, region):
        return np.array(region[0], np.int32)

    def ignore(self, event):
        pass


@pytest.mark.parametrize("use", ["extern", "trace"])
def test_an_object_whose_method_its_pipeline_calls(scheduled_engine, use):
    owner = Owner(use)
    for _ in range(2):
        assert np.asarray(owner.func.realize([3], engine=scheduled_engine)).tolist() == [0, 2, 4]
        executable_for.cache_clear()  # as do enough other pipelines
    watcher, owner = weakref.ref(owner), None
    for _ in range(3):
        gc.collect()
    assert watcher() is None
