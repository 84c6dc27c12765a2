"""The forms that rfactor can give a reduction on a GPU."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pyhalide.autoschedule.coordinates import Coordinates
from pyhalide.autoschedule.factoring import Cuts, Factorer
from pyhalide.autoschedule.nodes import Form, Node, Stage
from pyhalide.lower.plan import Production

_PIECES_A_MULTIPROCESSOR = (2, 8, 64)  # since a piece may go to a block or to a thread


class _Tree(Form):
    """Partial results may have partial results of their own."""

    @property
    def partials(self) -> list[Node]:
        own = super().partials
        return [*own, *(inner for partial in own for inner in partial.forms[0].partials)]


@dataclass(frozen=True)
class GpuFactorer(Factorer):
    """Its `pieces` are the multiprocessors."""

    def forms(self, node: Node, production: Production, coordinates: Coordinates) -> list[Form]:
        forms: dict[object, Form] = {}
        for count in _PIECES_A_MULTIPROCESSOR:
            sized = replace(self, pieces=count * self.pieces)
            for form in Factorer.forms(sized, node, production, coordinates):
                splits = tuple(stage.factoring and stage.factoring.splits for stage in form.stages)
                forms.setdefault(splits, form)
        return [
            _Tree(tuple(self._in_two_steps(stage, coordinates) for stage in form.stages))
            for form in forms.values()
        ]

    def _in_two_steps(self, merge: Stage, coordinates: Coordinates) -> Stage:
        """The lanes of all the pieces are too many for one thread, so each adds up its own."""
        if not (merge.factoring and merge.factoring.preserved[1:]):
            return merge
        pieces = [axis.name for axis in merge.axes].index(merge.factoring.preserved[0][0])
        second = self._merge(merge, Cuts((pieces, 1), None), coordinates)
        assert second.factoring is not None
        second.factoring.partial.stages[1].factoring = merge.factoring
        return second


def rfactors_of(merge: Stage) -> list[Stage]:
    """What each rfactor of one update leaves in its place, in the order of the calls."""
    assert merge.factoring is not None
    earlier = merge.factoring.partial.stages[1].factoring
    return [replace(merge, factoring=earlier), merge] if earlier else [merge]
