"""Small edits that may make a legal schedule illegal. It must then be refused, and never wrong."""

from dataclasses import replace

import pyhalide as hl
from pyhalide.strategies import Directive, Schedule
from pyhalide.strategies._draw import draw_program
from pyhalide.strategies._schedule import Code, Symbol

TAILS = [Code(f"hl.TailStrategy.{name}") for name in hl.TailStrategy.__members__]


def draw_mutant(choices, scope):
    program = draw_program(choices, scope)
    # Reordering a float sum is legal and changes its bits.
    has_floats = any(word in program.definitions for word in ("f32", "f64", "Float", '"f"', '"d"'))
    directives, outputs = program.schedule.directives, {each.name for each in program._outputs}
    # A bound that is too small would shrink the inferred inputs, which the algorithm needs whole.
    for number in range(3):
        part = choices.part(f"mutation{number}")
        if directives and part.chance(70):
            options = {
                edited: weight
                for each in directives
                if not (
                    each.method.startswith("bound") and (program._unbound or each.func in outputs)
                )
                for edited, weight in _edits(each, directives, has_floats)
            }
            if options:
                old, new = part.weighted(options)
                at = directives.index(old)
                directives = (*directives[:at], *new, *directives[at + 1 :])
    return program.with_schedule(Schedule(directives))


def _edits(old, directives, has_floats):
    """Pairs of the directive and what could replace it, with weights."""

    def with_args(*args):
        return old, (replace(old, args=args),)

    args, method = old.args, old.method
    numbers = [at for at, argument in enumerate(args) if isinstance(argument, int)]
    loops = [symbol for symbol in old._symbols() if symbol.kind != "Func"]
    if method in ("split", "tile", "vectorize", "unroll", "parallel") and numbers:
        for tail in TAILS:
            yield with_args(*args[: numbers[-1] + 1], tail), 2
    if method in ("fold_storage", "bound", "bound_extent", "bound_storage"):
        for at in numbers:
            for less in (1, 2):
                yield with_args(*args[:at], args[at] - less, *args[at + 1 :]), 8
    if method in ("reorder", "fuse") and not has_floats:
        yield with_args(args[1], args[0], *args[2:]), 6
    if method in ("split", "reorder", "fuse", "tile") and not has_floats:
        for kind in ("parallel", "vectorize"):
            yield (old, (old, Directive(old.func, old.update, kind, (loops[-1],)))), 2
    if method in ("gpu_blocks", "gpu_threads", "gpu_lanes"):
        yield (old, ()), 4
        for kind in ("gpu_blocks", "gpu_threads", "gpu_lanes", "parallel", "unroll"):
            yield (old, (old, Directive(old.func, old.update, kind, (loops[0],)))), 2
    if method == "atomic":
        yield (old, ()), 6
    if method == "split" and loops[1].kind == "RVar" and not has_floats:
        partial = Directive(old.func, old.update, "rfactor", (loops[1], Symbol("Var", "u")), "part")
        yield (old, (old, partial, Directive("part", None, "compute_root"))), 12
    if method in ("compute_at", "store_at", "hoist_storage", "store_root", "compute_root"):
        for other in directives:
            if other.method in ("compute_at", "store_at") and other.func != old.func:
                moved = replace(old, method=method.replace("root", "at"), args=other.args)
                yield (old, (moved,)), 3
        yield (old, (old, Directive(old.func, None, "store_root"))), 4
        for name in "xy":
            for fold in (1, 2, 3, 4):
                folding = Directive(old.func, None, "fold_storage", (Symbol("Var", name), fold))
                yield (old, (old, folding)), 1
