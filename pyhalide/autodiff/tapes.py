"""Any update at all: replays it to record what it read, and then undoes it a point at a time.

An update can store only to its own Func, so a tape holds the cells as well. It keeps the pure
dimensions, and folds the others into one. There the cells lie below a spare one, and the records
count up from zero.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.intervals import Box, box_hull
from pyhalide.api.context import default_name
from pyhalide.api.variables import var_named
from pyhalide.autodiff.adjoints import Adjoint
from pyhalide.autodiff.iteration import clamped_to, is_within, position_in
from pyhalide.autodiff.partials import partials_of
from pyhalide.autodiff.program import Span, cell, zeros
from pyhalide.autodiff.rules import chosen, only_where, plus
from pyhalide.autodiff.stages import Flow, Reversal, Stage
from pyhalide.ir import INT32, Array, Call, Expr, Var

_SPARE = -1  # takes the stores that the predicate rules out. Its adjoint is always zero
_Site = tuple[Expr, ...]


def reverse_by_tape(stage: Stage, before: Adjoint) -> Reversal:
    return _Tape(stage).reverse(before)


class _Tape:
    def __init__(self, stage: Stage) -> None:
        self.stage, self.iteration, self.indices = stage, stage.iteration, stage.indices
        self.stores = stage.definition.stores
        calls = (call for store in self.stores for call in store.calls if stage.is_own(call))
        self.reads = list(dict.fromkeys(call.coordinates for call in calls))
        self.folded = [d for d in range(len(stage.args)) if d not in stage.pure]
        self.touched = self._box([*self.reads, *(store.args for store in self.stores)])
        self.lanes = tuple(stage.pure.values())
        self.slot = var_named(default_name("v"))
        self.values: Array | None = None  # made only if some derivative needs them

    def _box(self, sites: Sequence[_Site]) -> Box:
        return box_hull(self.iteration.footprint(self._along_folded(site)) for site in sites)

    def _along_folded(self, site: Sequence[Expr]) -> list[Expr]:
        return [site[d] for d in self.folded]

    def _cell_at(self, coordinates: Sequence[Expr]) -> Expr:
        first = ir.const(INT32, _SPARE - 1)
        position = position_in(self.indices, self.touched, coordinates)
        return ir.Sub(first, position) if coordinates else first

    def _cell(self, site: Sequence[Expr]) -> Expr:
        return self._cell_at(self._along_folded(site))

    def _written(self, recalled: Callable[[Expr], Expr]) -> list[Expr]:
        holds, spare = recalled(self.stage.changing_predicate), ir.const(INT32, _SPARE)
        return [chosen(holds, recalled(self._cell(store.args)), spare) for store in self.stores]

    def _records(self, count: int) -> list[Expr]:
        """The slots for this point, if each has so many."""
        time = self.iteration.time
        first = ir.Mul(time, ir.const(INT32, count)) if count > 1 else time
        return [plus(first, ir.const(INT32, k)) for k in range(count)]

    def _loaded(self, role: str, source: Array, box: Box) -> Array:
        """A new tape, whose cells in `box` start as those of `source`."""
        stage = self.stage
        tape = stage.program.define(
            stage.named(role), (*self.lanes, self.slot), zeros(source.types)
        )
        walk = {d: Var("r") for d in self.folded}
        site = [walk.get(d, var) for d, var in enumerate(stage.args)]
        loops = stage.spans(dict(zip(walk.values(), box, strict=True)))
        stage.program.update(tape, (*self.lanes, self._cell(site)), cell(source, site), loops)
        return tape

    def _store(
        self,
        tape: Array,
        stores: Sequence[tuple[Expr, Sequence[Expr]]],
        loops: dict[Var, Span],
        predicate: Expr,
    ) -> None:
        """Each is a slot and its values. All are evaluated before any is stored."""
        slot, *values = (
            ir.Intrinsic(column[0].type, ir.Op.SCATTER_GATHER, column) if column[1:] else column[0]
            for column in zip(*((at, *row) for at, row in stores), strict=True)
        )
        self.stage.program.update(tape, (*self.lanes, slot), values, loops, predicate)

    def _replay(self) -> Array:
        """A tape of what each point read of the Func."""
        stage = self.stage
        tape = self._loaded("tape", stage.history.after(stage.number - 1), self._box(self.reads))

        def live(_: Call, read: Call) -> Expr:
            return Call(tape, (*self.lanes, self._cell(read.coordinates)), read.component)

        recalled = stage.recalling(live)
        rows = [cell(stage.array, site) for site in self.reads] + [[*s.values] for s in self.stores]
        slots = self._records(len(self.reads)) + self._written(recalled)
        stores = [(slot, [*map(recalled, row)]) for slot, row in zip(slots, rows, strict=True)]
        self._store(tape, stores, stage.spans(self.iteration.domain), stage.fixed_predicate)
        return tape

    def _recorded(self, written: Call, _: Call) -> Expr:
        slot = self._records(len(self.reads))[self.reads.index(written.coordinates)]
        self.values = self.values or self._replay()
        return Call(self.values, (*self.lanes, slot), written.component)

    def _same(self, a: Expr, b: Expr) -> Expr:
        known = index.equal(self.indices.index(a), self.indices.index(b))
        return known if isinstance(known, ir.Const) else ir.EQ(a, b)

    def _unless_among(self, slot: Expr, slots: Sequence[Expr], row: list[Expr]) -> list[Expr]:
        is_among = index.any_of(self._same(slot, other) for other in slots)
        return [chosen(is_among, ir.const(value.type, 0), value) for value in row]

    def reverse(self, before: Adjoint) -> Reversal:
        stage, iteration = self.stage, self.iteration
        recalled = stage.recalling(self._recorded)
        tape = self._loaded("d_tape", stage.adjoint, self.touched)
        lanes = tuple(map(self.indices.twin, self.lanes))
        written, records = self._written(recalled), self._records(len(self.stores))

        stores, flows = [], []
        gains: list[tuple[Expr, int, Expr]] = []
        for n, store in enumerate(self.stores):
            seeds = self._unless_among(
                written[n], written[n + 1 :], cell(tape, (*lanes, written[n]))
            )
            stores.append((records[n], seeds))
            for k, partials in enumerate(map(partials_of, store.values)):
                for one in (partial.map(recalled) for partial in partials):
                    if stage.is_own(one.read):
                        slot = self._cell(one.read.coordinates)
                        gains.append((slot, one.read.component, one.applied(seeds[k])))
                    else:
                        flows.append(Flow(Call(tape, (*lanes, records[n]), k), one))
        # Two slots may turn out to be one cell, so each gets the whole of that cell's new value.
        for slot in dict.fromkeys([*written, *(slot for slot, _, _ in gains)]):
            row = self._unless_among(slot, written, cell(tape, (*lanes, slot)))
            for other, k, gain in gains:
                row[k] = plus(row[k], only_where(self._same(slot, other), gain))
            stores.append((slot, row))

        domain = iteration.domain
        visit = iteration.visit(stage.backwards(domain), stage.on_coordinates(domain))
        self._store(
            tape,
            [(visit(slot), [*map(visit, row)]) for slot, row in stores],
            stage.spans(domain),
            index.all_of((visit.inside, visit(iteration.predicate))),
        )

        own = self._along_folded(stage.args)
        undone = cell(
            tape, (*self.lanes, self._cell_at(clamped_to(self.indices, self.touched, own)))
        )
        is_touched = is_within(self.indices, self.touched, own)
        untouched = cell(stage.adjoint, stage.args)
        before.start = [chosen(is_touched, *pair) for pair in zip(undone, untouched, strict=True)]
        for site in self.reads:
            before.cover(iteration.footprint(site))
        before.is_masked = True
        return Reversal(iteration, flows, discards=True)
