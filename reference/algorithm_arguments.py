"""What the `algorithm` engine knows before it computes any Func, and the demands made of that."""

from __future__ import annotations

from typing import Any

from pyhalide import graph
from pyhalide.errors import RunError
from pyhalide.ir import INT32, Expr, Shape, Var
from pyhalide.ir.expansions import expand_all
from pyhalide.reference.array_ops import Formula, Values, constant, numbers_in


class Invariants:
    """Evaluates expressions of Params and Shapes."""

    def __init__(self, arguments: graph.Arguments) -> None:
        self._arguments = arguments

    def look_up(self, node: Expr) -> Values:
        if isinstance(node, Var):
            return constant(node.type, self._arguments.params[node])
        assert isinstance(node, Shape)
        data, mins = self._arguments.views[node.array][0]
        mins, extents = self._arguments.requests.get(node.array, (mins, data.shape))
        strides = tuple(stride // data.itemsize for stride in data.strides)
        fields = {"min": mins, "extent": extents, "stride": strides}
        return constant(INT32, fields[node.field][node.dimension])

    def number(self, expr: Expr) -> Any:
        formula = Formula(expand_all(expr))
        (values,) = formula.evaluate(lambda node, _: self.look_up(node), lambda kind, why: 1)
        if values.poison.any():
            raise RunError(f"The bound {expr!r} overflows, or has no defined value.")
        return numbers_in(expr.type, values.data).item()

    def check(self, pipeline: graph.Pipeline) -> None:
        """Holds Params to their ranges, and all to Requirements and Constraints but on layout."""
        for param in pipeline.params:
            value = self.number(param.var)
            problem = f"Parameter {param.var.name} is {value} but must be"
            if param.min is not None and value < (low := self.number(param.min)):
                raise RunError(f"{param.location}: {problem} at least {low}.")
            if param.max is not None and value > (high := self.number(param.max)):
                raise RunError(f"{param.location}: {problem} at most {high}.")
        for requirement in pipeline.requirements:
            if not self.number(requirement.condition):
                raise RunError(requirement.message.render(*map(self.number, requirement.values)))
        for constraint in pipeline.constraints:
            shape = constraint.shape
            actual, demanded = self.number(shape), self.number(constraint.value)
            if shape.field != "stride" and actual != demanded:
                raise RunError(
                    f"{constraint.location}: Constraint violated: the {shape.field} of "
                    f"{shape.array} in dimension {shape.dimension} is {actual}, not {demanded}."
                )

    def check_specializations(self, stage: graph.Stage) -> None:
        """They change no value, so they matter only if the one that is chosen is a failure."""
        chosen = next((one for one in stage.specializations if self.number(one.condition)), None)
        if chosen and chosen.stage:
            self.check_specializations(chosen.stage)
        elif chosen:
            raise RunError(
                f"{chosen.location}: A schedule specialized with specialize_fail() was chosen: "
                f"{chosen.failure}"
            )
