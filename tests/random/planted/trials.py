"""What runs in the process that has the bug."""

import hashlib
import re

import pyhalide as hl
from pyhalide import ir
from pyhalide.api.internals import frozen
from pyhalide.engines import native
from pyhalide.lower import lower
from pyhalide.lower.passes import passes_for_reference
from pyhalide.oracle import _blame
from pyhalide.strategies._schedule import execute
from tests.random import checks
from tests.random.examining import examine
from tests.random.planted.planting import VICTIMS, plain_name


def fingerprint(program, engine, loop_nest_only):
    """A hash of the code for the reference or native. It is far cheaper than a run."""
    VICTIMS.only = None
    try:
        snapshot = _snapshot(program)
        lowered = lower(snapshot, () if loop_nest_only else passes_for_reference(snapshot))
        if engine == "native":
            source = native.source_of(lowered)
            text = str((source.header, source.functions))
        else:  # nameless Buffers, Vars and RDoms are numbered
            text = re.sub(r"\b([bvr])\d+\b", r"\1", ir.show(lowered.body))
    except Exception as error:
        return repr(error)
    return hashlib.sha256(plain_name(text).encode()).hexdigest()


def _snapshot(program):
    variables = program.define()
    execute(str(program.schedule), variables)
    return frozen(variables["pipeline"])


def attempt(program, engine, answers, victim=None):
    """The campaign's check on one engine: any Failure, and the victims that the bug met."""
    VICTIMS.only, VICTIMS.met = victim, {}
    _, failure = examine(program, engine, answers)
    return failure, list(VICTIMS.met)


def diagnose(program, victim, reference):
    """The kind of the first fault that `check` reports, and the Func and pass that it blames."""
    VICTIMS.only = victim
    _blame.PATIENCE = 0  # the fewest directives are not scored, and are slow to find
    instance = program.build()
    outputs = instance.sizes
    try:
        report = hl.check(instance.pipeline, outputs, reference=reference, progress=False)
    except hl.HalideError as error:  # what lowering refuses, check raises
        return {"report": f"raised {error!r}", "kind": "its error", "after": "", "blamed": []}
    except Exception as error:
        return {"report": f"raised {error!r}"}
    found = {"report": str(report)}
    if report.faults:
        fault = report.faults[0]
        blamed = [fault.blame.func]
        if fault.func in (array.name for array in frozen(instance.pipeline).inputs):
            blamed.append(fault.func)  # blame goes to the reader, as an input computes nothing
        found |= {"kind": fault.kind, "after": fault.blame.after}
        found["blamed"] = list(map(plain_name, blamed))
    return found


def victims_in(program):
    VICTIMS.only, VICTIMS.met = None, {}
    snapshot = _snapshot(program)
    for passes in checks.pass_lists(snapshot).values():
        lower(snapshot, passes)
    return list(VICTIMS.met)
