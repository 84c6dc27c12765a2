"""Autoschedules numbered random programs and checks them, and can be stopped and resumed.

    python -m tests.autoschedule.campaign FOLDER --programs 1000

Each program gets the search's schedule and a random one from the same space. Both must take the
buffers that suit it unscheduled, pass `check`, and come out the same from their source.
FOLDER gets state.json, with the counts so far, and a script for each failure.
"""

import argparse
import random
import re
import sys
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import pyhalide as hl
from pyhalide.api import internals
from pyhalide.autoschedule import factoring
from pyhalide.autoschedule.planner import Planner
from pyhalide.autoschedule.settings import Settings
from pyhalide.lower import loop_nest
from pyhalide.lower.placement import place_funcs
from pyhalide.strategies import Directive, Schedule
from pyhalide.strategies._choices import Recorded
from pyhalide.strategies._definitions import Scope, draw_definitions
from pyhalide.workers import Child, Crashed, Folder, Unusable

TARGETS = ("x86-64-linux", "x86-64-linux-avx-avx2", "x86-64-linux-avx-avx2-avx512")
DIRECTIVES = ("compute_root", "compute_at", "store_at", "rfactor", "parallel", "vectorize")
DIRECTIVES += ("unroll", "fuse", "reorder_storage", "specialize", "atomic", "in_", "bound_storage")


class Failed(Exception):
    pass


def program_for(seed, large=False):
    """With the least schedule that runs, which is none unless an extern stage is given a Func."""
    scope = Scope(large=large)
    program = draw_definitions(Recorded(seed), scope, is_chain=seed % 7 == 0)
    variables = program.define()
    externs = [func.extern for func in internals.frozen(variables["pipeline"]).funcs if func.extern]
    given = [
        name
        for name, func in variables.items()
        if isinstance(func, hl.Func) and any(func._func.array in one.arguments for one in externs)
    ]
    return program.with_schedule(Schedule(tuple(Directive(f, None, "compute_root") for f in given)))


def sizes_of(instance):
    return instance.sizes


def estimate_large(instance, dice):
    """At a program's own size nearly everything is best inlined."""
    for output in instance.pipeline.outputs():
        rank = output.dimensions()
        extents = [
            dice.choice((100, 1000, 4096)),
            dice.choice((3, 500, 1000)),
            dice.choice((3, 40)),
        ]
        output.set_estimates([(0, extent) for extent in extents[:rank]])


def searched(instance, sizes, target, parallelism, dice):
    return instance.pipeline.autoschedule(sizes, target, parallelism=parallelism).schedule_source


def drawn(instance, sizes, target, parallelism, dice):
    """These programs' reductions are too short for rfactor to be tried otherwise."""
    settings = Settings(parallelism=parallelism, for_gpu=target.has_gpu_feature())
    with mock.patch.multiple(factoring, _LEAST_POINTS=0, _LEAST_TERMS=0):
        planner = Planner(instance.pipeline, target, settings, sizes)
    candidate = planner.draw(planner.formula, dice.getrandbits(32), wildness=1)
    planner.apply(candidate)
    return candidate.source


SCHEDULES = {"searched": searched, "drawn": drawn, "gpu-searched": searched, "gpu-drawn": drawn}
USUAL = ("searched", "drawn")


def nest_of(pipeline):
    """Less the numbers in made-up names."""
    return re.sub(r"\$\d+|(?<=\b[frv])\d+", "", loop_nest(internals.frozen(pipeline)))


def examine(seed, engines=("vm",), schedules=USUAL, large=False):
    """What was reached, as words to count. It raises Failed, with a script that shows why."""
    program = program_for(seed, large)
    reached = Counter({"several outputs": len(program._outputs) > 1, "native": "native" in engines})
    reached["large buffers"] += large
    reached["RDoms"] += "RDom" in program.definitions
    reached["one-element outputs"] += any(
        max(o.region.extents, default=1) == 1 for o in program._outputs
    )
    for name in schedules:
        instance, source, dice = program.build(), "", random.Random(f"{name} {seed}")
        sizes = sizes_of(instance)
        Schedule.reset(instance.pipeline)
        if is_large := dice.random() < 0.7:
            estimate_large(instance, dice)
        target, parallelism = hl.Target(dice.choice(TARGETS)), dice.choice((1, 2, 16))
        if name.startswith("gpu"):
            target = target.with_feature(hl.TargetFeature.OpenCL)
        # The reference takes a GPU's threads one at a time, which for large buffers is minutes.
        on_reference = not (target.has_gpu_feature() and large)
        how = {"engines": engines, "reference": on_reference, "blame": False, "progress": False}
        try:
            given = None if is_large else sizes
            source = SCHEDULES[name](instance, given, target, parallelism, dice)
            report = hl.check(instance.pipeline, sizes, **how)
            if not report.ok and not is_sound(program):
                return Counter({"unsound unscheduled": 1})
            report.raise_if_failed()
            again = program.define()["pipeline"]
            exec(source, {"pipeline": again})
            assert nest_of(again) == nest_of(instance.pipeline), (
                "The source gives another schedule."
            )
        except Exception as error:
            comment = re.sub(r"(?m)^", "# ", f"{name}: {error!r}\n{error}")
            script, last = str(program).rstrip().rsplit("\n", 1)
            raise Failed(
                f"{comment}\n{script}\nhl.strategies.Schedule.reset(pipeline)\n{source}\n{last}\n"
            ) from error
        reached["an inlined reduction"] += has_inlined_reduction(instance.pipeline)
        reached.update(one for one in DIRECTIVES if f".{one}(" in source)
    return reached


def has_inlined_reduction(pipeline):
    frozen = internals.frozen(pipeline)
    plan = place_funcs(frozen)
    return any(not (p.func.schedule.compute or p.array in frozen.outputs) for p in plan.productions)


def is_sound(program):
    """A few programs fail `check` with no schedule, as when a read that can't matter is outside."""
    instance = program.build()
    return hl.check(
        instance.pipeline, sizes_of(instance), engines=[], blame=False, progress=False
    ).ok


def outcome_of(*arguments):
    try:
        return examine(*arguments), None
    except Failed as failure:
        return Counter(), str(failure)


def run(folder, options):
    state = folder.load() or {"programs": 0, "seconds": 0, "reached": {}, "failures": []}
    stop = time.monotonic() + options.seconds
    with Child(seconds=600) as child:
        while (seed := state["programs"]) < options.programs and (start := time.monotonic()) < stop:
            is_native = random.Random(f"native {seed}").random() < options.native
            engines = ["vm", "native"][: 1 + is_native]
            arguments = seed, engines, options.schedules, seed % options.large_every == 0
            try:
                reached, failure = child.call(outcome_of, *arguments)
            except Crashed as error:  # drawing the program here might crash this process too
                again = f"from tests.autoschedule.campaign import examine\nexamine{arguments}"
                reached, failure = Counter(), f"# {error!r}\n{again}\n"
            if failure:
                state["failures"].append(seed)
                folder.write(f"seed_{seed}.py", failure)
                print(f"{folder.path}/seed_{seed}.py: {failure.splitlines()[0][:200]}", flush=True)
            state["reached"] = dict(Counter(state["reached"]) + reached)
            state["programs"] += 1
            state["seconds"] += time.monotonic() - start
            folder.save(state)
    return state


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--programs", type=int, default=1000, help="stop at this many in all")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="or after this long")
    parser.add_argument("--native", type=float, default=0.2, help="the share that is also compiled")
    parser.add_argument("--large-every", type=int, default=5, help="those take most of the time")
    parser.add_argument("--schedules", nargs="+", choices=SCHEDULES, default=[*USUAL])
    options = parser.parse_args(argv)
    identity = {"schedules": options.schedules}
    folder = Folder(options.folder, "the autoscheduling campaign", 1, identity)
    try:
        with folder.held():
            state = run(folder, options)
    except Unusable as error:
        sys.exit(str(error))
    print(f"{state['programs']} programs in {state['seconds']:.0f} s")
    print("Reached:", ", ".join(f"{name} {n}" for name, n in sorted(state["reached"].items())))
    print("Failures:", ", ".join(map(str, state["failures"])) or "none")
    return int(bool(state["failures"]))


if __name__ == "__main__":
    # The child finds functions by the name of their module.
    from tests.autoschedule import campaign

    sys.exit(campaign.main())
