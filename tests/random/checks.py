"""The properties that every generated program must have. Each check gives a Failure, or None."""

import traceback
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pyhalide import Target, evict_memoized
from pyhalide.api import internals
from pyhalide.engines.bounds import BoundsQuery
from pyhalide.engines.outputs import crop, new_output
from pyhalide.errors import HalideError
from pyhalide.fuzzing.likeness import gist
from pyhalide.ir import validate
from pyhalide.lower import KERNEL_PASSES, STRIP_PASSES, VECTOR_PASSES, lower, lowering_steps
from pyhalide.lower.gpu.nesting import has_gpu_loops
from pyhalide.reference import run_program
from pyhalide.reference.faults import Fault


def pass_lists(snapshot):
    lists = {"vector": VECTOR_PASSES, "strip": STRIP_PASSES}
    return lists | {"kernel": KERNEL_PASSES} if has_gpu_loops(snapshot) else lists


class Failure(NamedTuple):
    """Where it went wrong and how. Failures with one cause tend to have one `signature`."""

    where: str
    kind: str
    detail: str
    is_refusal: bool = False  # an error of the kind that an illegal schedule should get
    sizes: tuple | None = None  # of the outputs, if not the program's own

    @property
    def signature(self):
        return f"{self.where}: {self.kind}"

    def __str__(self):
        return f"{self.signature}\n{self.detail}"


def engines_agree(program, engines, other_sizes=(), answers=None):
    """Each of `engines` gives the bits that the algorithm does, at `other_sizes` too."""
    return _check(program, lambda instance: _on_engines(instance, engines), other_sizes, answers)


def answers_of(program, other_sizes=()):
    """The algorithm's outputs by size, for those who check one program many times."""
    instance = program.build()
    answers = {None: answer_of(instance)}
    return answers | {size: answer_of(instance._resized(size)) for size in other_sizes}


def answer_of(instance):
    """Inferred inputs leave out reads that cannot matter, which the algorithm still makes.

    Their values depend on coordinates alone, so it gets wider ones. The other engines do not.
    """
    try:
        return instance.run(engine="algorithm")
    except Fault as fault:
        if fault.kind != "out_of_bounds" or all(image.box for image in instance.program._unbound):
            raise
    module = instance.variables["hl"]
    margin = 24 + 3 * max(instance.program._outputs[0].region.extents, default=0)
    boxes = {
        name: tuple((first - margin, extent + 2 * margin) for first, extent in box)
        for name, box in instance._input_boxes().items()
    }
    return instance.program._with_input_boxes(boxes).build(module).run(engine="algorithm")


def passes_keep_the_result(program):
    """So does the reference, after each pass of each list."""
    return _check(program, _after_each_pass)


def optional_passes_are_optional(program):
    """So does the reference, with any one optional pass left out."""
    return _check(program, _without_each_pass)


def difference(expected, got):
    """How two lists of arrays differ in their bits, NaN payloads apart."""
    for number, (want, have) in enumerate(zip(expected, got, strict=True)):
        if (want.dtype, want.shape) != (have.dtype, have.shape):
            return f"output {number} is {have.dtype}{have.shape}, not {want.dtype}{want.shape}"
        bits = f"u{want.itemsize}"
        wrong = (want.view(bits) != have.view(bits)) & ((want == want) | (have == have))
        if wrong.any():
            at = tuple(np.argwhere(wrong)[0].tolist())
            return (
                f"output {number} is wrong in {wrong.sum()} of {wrong.size} cells; "
                f"at offset {at[::-1]} it is {have[at]}, not {want[at]}"
            )
    return None


def _check(program, runs, other_sizes=(), answers=None):
    instance = None
    for sizes in (None, *other_sizes):
        where = "building"
        try:
            instance = instance._resized(sizes) if instance else program.build()
            where = "algorithm"
            expected = answers[sizes] if answers else answer_of(instance)
            where = "lowering"
            for where, run in runs(instance):
                if found := difference(expected, run()):
                    return Failure(where, "wrong value", found, sizes=sizes)
                where = "lowering"
        except Exception as error:
            return _failure(where, error)._replace(sizes=sizes)
    return None


def _failure(where, error):
    detail = "".join(traceback.format_exception(error, limit=-4))
    if isinstance(error, Fault):
        return Failure(where, error.kind, detail)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    kind = f"{type(error).__name__} in {Path(frame.filename).stem}.{frame.name}: {gist(error, 6)}"
    return Failure(where, kind, detail, isinstance(error, HalideError))


def _on_engines(instance, engines):
    for engine in engines:
        evict_memoized()  # or only the first would compute it
        where = {"target": Target("host-opencl")} if engine == "opencl" else {"engine": engine}
        yield engine, partial(instance.run, **where)


def _after_each_pass(instance):
    snapshot, inputs = _inputs(instance)
    shared = ()
    for label, passes in pass_lists(snapshot).items():
        body = None
        for at, (step, lowered) in enumerate(lowering_steps(snapshot, passes)):
            # Kernels have no data until the copies are in.
            is_new = lowered.body is not body and step.name != "form_kernels"
            if is_new and not (shared and passes[:at] == shared[:at]):
                run = partial(_run, instance, snapshot, inputs, lowered)
                yield f"after {step.name} ({label})", run
            body = lowered.body
        shared = passes


def _without_each_pass(instance):
    snapshot, inputs = _inputs(instance)
    for label, passes in pass_lists(snapshot).items():
        for at, step in enumerate(passes):
            if step.optional:
                lowered = lower(snapshot, passes[:at] + passes[at + 1 :])
                run = partial(_run, instance, snapshot, inputs, lowered)
                yield f"without {step.name} ({label})", run


def _inputs(instance):
    """The snapshot, and Arguments that lack only the outputs' buffers."""
    outputs = instance.sizes
    snapshot, arguments = internals.bound(instance.pipeline, outputs)
    views = {array: arguments.views[array] for array in snapshot.inputs}
    return snapshot, replace(arguments, views=views)


def _run(instance, snapshot, inputs, lowered):
    evict_memoized()
    validate(lowered)
    is_exact = instance.program._supplies_buffers
    touched = {} if is_exact else BoundsQuery(lowered, snapshot.outputs)(inputs)
    outputs = {a: new_output(snapshot, a, touched.get(a), inputs) for a in snapshot.outputs}
    run_program(lowered, replace(inputs, views={**inputs.views, **outputs}))
    return [crop(view, inputs.requests[a]).data.T for a in outputs for view in outputs[a]]
