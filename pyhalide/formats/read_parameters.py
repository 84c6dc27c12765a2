"""The Params and ImageParams of a file: new ones, or those that the caller gives in their place."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from pyhalide import ir
from pyhalide.api.context import expect
from pyhalide.api.dimensions import Dimension
from pyhalide.api.expr import wrap
from pyhalide.api.parameter_handle import Parameter, parameter_of
from pyhalide.api.parameters import ImageParam, ImageSource
from pyhalide.api.sources import ArraySource
from pyhalide.api.storage import Storage
from pyhalide.api.types import public_type
from pyhalide.formats.limits import MOST_DIMENSIONS, Unfit, check_count, damaged
from pyhalide.formats.schema import Record
from pyhalide.formats.types import read_type


def by_name(records: Iterable[Record], what: str) -> dict[str, Record]:
    found: dict[str, Record] = {}
    for record in records:
        if not record.name or record.name in found:
            damaged(f"the {what} name {record.name!r} is empty or is used twice")
        found[record.name] = record
    return found


def image_param(source: ImageSource) -> ImageParam:
    image = ImageParam()
    image._held = source
    return image


def read_parameters(pipeline: Record, given: Mapping[str, Parameter]) -> dict[str, Parameter]:
    found = {}
    for name, record in by_name(pipeline.external_parameters, "parameter").items():
        check_count(record.dimensions, MOST_DIMENSIONS, f"parameter {name}", "dimensions")
        type_ = public_type(read_type(record.type, may_be_handle=not record.is_buffer))
        declared = Parameter(type_, bool(record.is_buffer), record.dimensions, name)
        found[name] = _in_place_of(declared, given[name]) if name in given else declared
    return found


def _in_place_of(declared: Parameter, given: Parameter) -> Parameter:
    if _described(expect(Parameter, given)) != _described(declared):
        raise Unfit(
            f"its parameter {declared.name()} is {_described(declared)}, but user_params gives "
            f"{_described(given)}."
        )
    source = given._either._source
    if isinstance(source, ImageSource) and source.func and source.func.plan.log:
        return parameter_of(image_param(_Unscheduled(source)))
    return given


def _described(parameter: Parameter) -> str:
    kind = f"{parameter.dimensions()}-dimensional buffer" if parameter.is_buffer() else "scalar"
    return f"a {kind} of {parameter.type()}"


class _Unscheduled(ImageSource):
    """An ImageParam's Buffer and constraints, without the wrappers that other pipelines gave it."""

    def __init__(self, image: ImageSource) -> None:
        self._image, storage, array = image, image.storage, image.array
        super().__init__(ir.Array(array.name, array.types, array.dimensions, array.location))
        self.storage, self.alignments = storage, image.alignments
        constrain_like(self, image)

    @property
    def storage(self) -> Storage | None:
        return self._image.storage

    @storage.setter
    def storage(self, storage: Storage | None) -> None:
        self._image.storage = storage


def constrain_like(source: ArraySource, model: ArraySource) -> None:
    """Demands of one buffer's shape what is demanded of another's."""

    def own(node: Any) -> Any:
        is_models = isinstance(node, ir.Shape) and node.array is model.array
        return node.replace(array=source.array) if is_models else node

    source.takes_any_stride = model.takes_any_stride
    for shape, constraint in model.constraints.items():
        value = wrap(ir.rewrite(constraint.value, own), sources=model.sources | {source})
        Dimension(source, shape.dimension)._constrain({shape.field: value})
