"""What is said of Params, inputs and Funcs apart from definitions and directives."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator

from pyhalide import graph, ir
from pyhalide.api.parameters import ImageSource
from pyhalide.api.sources import ArraySource, ParamSource
from pyhalide.api.state import FuncState
from pyhalide.source.naming import Names
from pyhalide.strategies._spelling import Speller, digits, quoted

_ONE = ir.const(ir.INT32, 1)


def expressions_in(pipeline: graph.Pipeline, params: Iterable[ParamSource]) -> Iterator[ir.Expr]:
    yield from (constraint.value for constraint in pipeline.constraints)
    for requirement in pipeline.requirements:
        yield from (requirement.condition, *requirement.values)
    for param in params:
        yield from filter(None, [param.entry.min, param.entry.max])


def free_strides(pipeline: graph.Pipeline, roots: Iterable[ir.Expr] = ()) -> set[ir.Array]:
    """The arrays for which Halide must be told that the first stride need not be 1."""
    dense = (c.shape for c in pipeline.constraints if c.value is _ONE)
    found = {shape.array for shape in dense if shape.field == "stride" and shape.dimension}
    stages = (one for func in pipeline.funcs for stage in func.stages for one in stage.variants)
    tests = (entry.condition for stage in stages for entry in stage.specializations)
    shapes = (node for node in ir.postorder(*roots, *tests) if isinstance(node, ir.Shape))
    return found | {shape.array for shape in shapes if shape.fields[1:] == ("stride", 0)}


class Settings:
    """Writes them among the lines of `spell`."""

    def __init__(
        self, pipeline: graph.Pipeline, names: Names, spell: Speller, strided: Container[ir.Array]
    ) -> None:
        self._pipeline, self._names, self._spell, self._strided = pipeline, names, spell, strided

    def _add(self, subject: str, method: str, *args: ir.Expr | str) -> None:
        texts = [arg if isinstance(arg, str) else self._spell(arg).code for arg in args]
        self._spell.lines.append(f"{subject}.{method}({', '.join(texts)})")

    def of_param(self, param: ParamSource) -> None:
        variable = self._names.of[param.var]
        for side, limit in (("min", param.entry.min), ("max", param.entry.max)):
            if limit:
                self._add(variable, f"set_{side}_value", limit)
        if param.estimate is not None:
            self._add(variable, "set_estimate", digits(param.var.type, param.estimate))

    def of_array(self, source: ArraySource) -> None:
        array = source.array
        variable = self._names.of[array]
        if isinstance(source, ImageSource):
            self._of_buffer(source, variable, 0)
        for k in range(len(array.types)) if array in self._pipeline.outputs else ():
            self._of_buffer(source, f"{variable}.output_buffers()[{k}]", k)
        for d, (low, extent) in source.estimates.items():
            if not (low and extent and self._is_known(low, extent)):
                continue
            if isinstance(source, FuncState):
                self._add(variable, "set_estimate", f"{variable}.args()[{d}]", low, extent)
            else:
                self._add(f"{variable}.dim({d})", "set_estimate", low, extent)

    def _is_known(self, *roots: ir.Expr) -> bool:
        """An estimate may use what the pipeline does not."""
        nodes = (n for n in ir.postorder(*roots) if isinstance(n, (ir.Var, ir.Shape)))
        return all(getattr(node, "array", node) in self._names.of for node in nodes)

    def _of_buffer(self, source: ArraySource, buffer: str, component: int) -> None:
        array = source.array
        is_free = (array in self._strided or source.takes_any_stride) and array.dimensions
        if is_free and ir.Shape(array, "stride", 0) not in source.constraints:
            self._add(f"{buffer}.dim(0)", "set_stride", "hl.Expr()")
        for shape, constraint in source.constraints.items():
            # Halide ties the mins and extents of a Tuple's later buffers to the first's.
            if shape.field == "stride" or not component:
                self._add(
                    f"{buffer}.dim({shape.dimension})", f"set_{shape.field}", constraint.value
                )
        if alignment := source.alignments.get(component):
            self._add(buffer, "set_host_alignment", str(alignment))

    def of_instruments(self, source: ArraySource) -> None:
        variable = self._names.of[source.array]
        if isinstance(source, FuncState):
            for event in ("loads", "stores", "realizations"):
                if getattr(source.tracing, event):
                    self._add(variable, f"trace_{event}")
            for tag in source.tracing.tags:
                self._add(variable, "add_trace_tag", quoted(tag))
            if source.debug_file:
                self._add(variable, "debug_to_file", quoted(source.debug_file.path))
        elif source.array in self._pipeline.traced_inputs:
            self._add(variable, "trace_loads")
