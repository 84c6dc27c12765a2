"""The reverse pass: visits Funcs from the output back, and the stages of each from the last."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pyhalide import graph, ir
from pyhalide.analysis import index
from pyhalide.analysis.intervals import Box
from pyhalide.analysis.simplify import replace
from pyhalide.api.arithmetic import cast
from pyhalide.api.context import default_name
from pyhalide.api.parameters import ImageSource
from pyhalide.api.variables import var_named
from pyhalide.autodiff.adjoints import Adjoint
from pyhalide.autodiff.indices import Indices
from pyhalide.autodiff.iteration import Iteration
from pyhalide.autodiff.program import Program, Symbol, cell
from pyhalide.autodiff.reductions import reverse_choice, reverse_sum
from pyhalide.autodiff.scans import reverse_scan
from pyhalide.autodiff.stages import Flow, History, Reversal, Stage, flows_of
from pyhalide.autodiff.tapes import reverse_by_tape
from pyhalide.ir import Array, Call, Expr, Op

_BIT_FIELDS = (Op.EXTRACT_BITS, Op.CONCAT_BITS)
_VAST = 1 << 30
_MOST_REPEATS = 3  # how many times over the partials of one stage may redo what they share
_LEAST_WORTH_SHARING = 24  # nodes


class Propagation:
    """`adjoints` has one for each stage of a Func, or one for an input or a Param.

    `refusals` says why some cannot be found. Those are errors only if they are asked for.
    """

    def __init__(self, program: Program) -> None:
        self.program, self.indices = program, Indices(program)
        self.adjoints: dict[Symbol, list[Array]] = {}
        self.refusals: dict[Symbol, str] = {}
        self._sums: dict[Symbol, Adjoint] = {}

    def run(self, output: Array, seed: Array, box: Box) -> None:
        """`seed` is read only inside `box`."""
        order = self.program.upstream(output)
        total = self._sum_for(output)
        ranges = dict(zip(total.args, box, strict=True))
        region = Iteration(self.indices, {}, ranges)
        for k, value in enumerate(cell(seed, total.args)):
            if output.types[k].is_float:
                total.add(region, total.args, k, cast(output.types[k], value))
        for symbol in reversed(order):
            if any(type_.is_float for type_ in _types(symbol)) and symbol not in self.refusals:
                self._reverse(symbol, is_output=symbol is output)

    def _sum_for(self, symbol: Symbol) -> Adjoint:
        """That of a Func is for its last stage."""
        if symbol not in self._sums:
            if func := self.program.func(symbol):
                name, args = f"{func.name}_{len(func.plan.stages) - 1}_d_def__", func.args
            else:
                is_image = isinstance(self.program.owners[symbol], ImageSource)
                name = symbol.name + ("_im_0_d_def__" if is_image else "_d__")
                rank = symbol.dimensions if isinstance(symbol, Array) else 0
                args = tuple(var_named(default_name("v")) for _ in range(rank))
            self._sums[symbol] = Adjoint(name, _types(symbol), args)
        return self._sums[symbol]

    def _reverse(self, symbol: Symbol, *, is_output: bool) -> None:
        total, func = self._sum_for(symbol), self.program.func(symbol)
        found = self.adjoints[symbol] = [total.define(self.program, self.indices)]
        if func is None:
            return
        if func.extern and total.box is not None:
            problem = f"it reaches the output through the extern stage {func.name}"
            remedy = "Define that stage with Funcs, or give its own gradient as an adjoint."
            self._refuse(self.program.producers(symbol), func.extern, problem, remedy)
        history = History(self.program, func.array, func.args, is_output)
        for number in reversed(range(len(history.definitions))):
            before = Adjoint(f"{func.name}_{number - 1}_d_def__", total.types, total.args)
            if (box := total.box) is not None:
                stage = Stage(history, self.indices, number, found[0], box, total.is_masked)
                before.cover(box)
                before.is_masked = total.is_masked
                if self._is_differentiable(stage):
                    self._send(stage, _reversed(stage, before), before)
            if number:
                total = before
                found.insert(0, total.define(self.program, self.indices))

    def _is_differentiable(self, stage: Stage) -> bool:
        """Also refuses whatever would need a gradient through the bits of a float."""
        definition, name = stage.definition, stage.array.name
        for node in ir.postorder(*definition.values, enter=lambda node: node.type.is_float):
            is_bits = isinstance(node, ir.Intrinsic) and node.op in _BIT_FIELDS
            if is_bits or isinstance(node, ir.Reinterpret):
                problem = f"it reaches the output through bits that {name} takes as a float"
                remedy = "Write that step with float arithmetic."
                self._refuse(self.program.mentioned_in([node]), definition, problem, remedy)
        if not any(map(_is_vast, (end for side in stage.box for end in side))):
            return True
        problem = f"{name} is read at coordinates that could be any int32"
        remedy = f"Clamp the coordinates at which {name} is read."
        self._refuse([stage.array], definition, problem, remedy)
        return False

    def _refuse(
        self, symbols: Iterable[Symbol], entry: graph.Entry, problem: str, remedy: str
    ) -> None:
        for symbol in self.program.upstream(*symbols):
            if any(type_.is_float for type_ in _types(symbol)):
                text = f"Can't differentiate with respect to {symbol.name}: {problem}."
                self.refusals.setdefault(symbol, entry.explain(text, remedy))

    def _send(self, stage: Stage, reversal: Reversal, before: Adjoint) -> None:
        iteration, flows, discards = reversal
        shared = _shared(stage, reversal)
        for n, (seed, partial) in enumerate(flows):
            points, conditions = iteration.narrowed(partial.conditions)
            own = stage.applied(partial._replace(conditions=conditions), seed, is_hidden=discards)
            read, value = partial.read, shared[n] if shared else own
            if isinstance(read, Call):
                target = before if read.array is stage.array else self._sum_for(read.array)
                target.add(points, read.coordinates, read.component, value)
                is_selected = stage.has_select and bool(conditions)
                target.is_masked |= stage.may_hide or discards or is_selected
            else:
                assert isinstance(read, ir.Var)
                self._sum_for(read).add(points, (), 0, value)


def _reversed(stage: Stage, before: Adjoint) -> Reversal:
    """By the cheapest method that suits the stage."""
    if not stage.number:
        seeds = cell(stage.adjoint, stage.exact(stage.args))
        return Reversal(stage.iteration, flows_of(seeds, stage.partials))
    if stage.iteration.is_empty:
        before.start = cell(stage.adjoint, stage.args)
        return Reversal(stage.iteration, [])
    if len(stage.definition.stores) == 1:
        for method in (reverse_sum, reverse_scan, reverse_choice):
            if reversal := method(stage, before):
                return reversal
    return reverse_by_tape(stage, before)


def _shared(stage: Stage, reversal: Reversal) -> Sequence[Expr]:
    """Reads of a Func that holds all the flows, if evaluating each apart would repeat much."""
    iteration, flows, _ = reversal
    if iteration.ranges != iteration.box or iteration.predicate is not ir.TRUE or not flows:
        return ()

    def size(some: Sequence[Flow]) -> int:
        roots = (root for _, one in some for root in (*one.conditions, one.factor))
        return sum(1 for _ in ir.postorder(*roots, enter=_is_work, beneath=_computed_operands))

    together = size(flows)
    apart = sum(size([flow]) for flow in flows)
    if together < _LEAST_WORTH_SHARING or apart <= _MOST_REPEATS * together:
        return ()
    visit, lanes = iteration.visit({}, {}), tuple(iteration.box)
    values = [visit(partial.applied(seed)) for seed, partial in flows]
    holder = stage.program.define(stage.named("d_reads"), lanes, values)
    return cell(holder, [*map(stage.indices.twin, lanes)])


def _is_work(node: Expr) -> bool:
    return bool(node.children)


def _computed_operands(node: Expr) -> tuple[Expr, ...]:
    return () if isinstance(node, Call) else node.children


def _is_vast(end: Expr) -> bool:
    """Whether a bound nears the limits of int32, even if the Params in it are 0 or 1."""
    ends = (replace(end, {var: ir.const(var.type, value) for var in end.vars}) for value in (0, 1))
    return all(abs(index.as_int(one) or 0) >= _VAST for one in ends)


def _types(symbol: Symbol) -> tuple[ir.Type, ...]:
    return symbol.types if isinstance(symbol, Array) else (symbol.type,)
