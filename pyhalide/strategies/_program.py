"""A generated program: a stand-alone script, which if it is portable runs under Halide too."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import pyhalide
from pyhalide.graph import Region
from pyhalide.ir import Type
from pyhalide.strategies._schedule import Schedule, execute

# Values depend on coordinates alone, so an input means the same whatever its size.
_NOISE = '''\
def noise(dtype, box, seed, step=1):
    """A Buffer over `box`, a (min, extent) for each dimension, with `step` as its first stride."""
    shape = [max(extent, 0) for _, extent in box[::-1]]
    bits = np.full([1, *shape], seed + 1, np.uint64)
    for (first, _), grid in zip(box[::-1], np.indices(shape)):
        bits = (bits ^ bits >> 31) + (first + grid).astype(np.uint64)
        bits *= np.uint64(0x9E3779B97F4A7C15)
    bits ^= bits >> 31
    data = (bits % 2001) / 37 - 27 if dtype in "fd" else bits % 2 if dtype == "?" else bits
    data = data.astype(dtype)[..., :: np.sign(step)].repeat(abs(step), axis=-1)[..., ::step]
    buffer = hl.Buffer(data.reshape(shape))
    buffer.set_min([first for first, _ in box])
    return buffer
'''

_BOX_OF = """\
def box_of(buffer):
    return [(buffer.dim(d).min(), buffer.dim(d).extent()) for d in range(buffer.dimensions())]
"""

_SMEAR = """\
def smear(region, values):
    places = np.array(region[0]).astype(np.uint32)
    return values[..., 1:] * 3 + values[..., :-1] + places


def smeared(region):
    return [[range(region[0].start, region[0].stop + 1), *region[1:]]]
"""

Box = tuple[tuple[int, int], ...]


class Image(NamedTuple):
    """An input's contents. `box` is None while its size is left to `infer_input_bounds`."""

    name: str
    type: Type
    seed: int
    step: int = 1
    box: Box | None = None

    def filled(self, box: Iterable[tuple[int, int]] | None) -> str:
        """Source that makes its Buffer."""
        where = f"box_of({self.name}.get())" if box is None else list(box)
        step = f", step={self.step}" if self.step != 1 else ""
        # Halide does not take NumPy's usual code for uint64.
        code = {"L": "Q", "l": "q"}.get(self.type.dtype.char, self.type.dtype.char)
        return f'noise("{code}", {where}, seed={self.seed}{step})'

    def bound(self, box: Iterable[tuple[int, int]] | None) -> list[str]:
        """Lines that bind it to its ImageParam, which in Halide does not keep the array alive."""
        return [f"{self.name}_data = {self.filled(box)}", f"{self.name}.set({self.name}_data)"]


class Output(NamedTuple):
    name: str
    types: tuple[Type, ...]
    region: Region


@dataclass(frozen=True, repr=False)
class Program:
    """Definitions, a schedule, inputs and output sizes. `str` gives the script."""

    definitions: str
    _outputs: tuple[Output, ...]
    _supplies_buffers: bool = False  # exactly as large as the outputs; or else it gives sizes
    _unbound: tuple[Image, ...] = ()  # the inputs that get just the size that it needs
    _int_params: tuple[tuple[str, int], ...] = ()  # the int32 Params that it sets, for schedules
    schedule: Schedule = field(default_factory=Schedule)

    def __str__(self) -> str:
        body = "\n\n".join(filter(None, [self._algorithm(), str(self.schedule), self._binding()]))
        helpers = [text for name, text in _HELPERS.items() if name in body]
        realize = f"pipeline.realize({'outputs' if self._supplies_buffers else 'sizes'})"
        ending = f"{realize}" if self._supplies_buffers else f"outputs = {realize}"
        imports = "import numpy as np\n\n" * bool(helpers) + "import pyhalide as hl\n"
        return "\n\n".join([imports, *helpers, f"{body}\n{ending}\n"])

    __repr__ = __str__

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Hypothesis would show a dataclass field by field."""
        printer.text(str(self))

    def with_schedule(self, schedule: Schedule) -> Program:
        """The same program under another schedule."""
        return replace(self, schedule=schedule)

    def _with_sizes(self, sizes: Sequence[int]) -> Program:
        """The same program with other output extents. It must not be one that supplies buffers."""
        if self._supplies_buffers:
            raise ValueError(
                "The schedule of a program that supplies buffers relies on their size."
            )
        region = Region((0,) * len(sizes), tuple(sizes))
        return replace(self, _outputs=tuple(each._replace(region=region) for each in self._outputs))

    def _with_input_boxes(self, boxes: Mapping[str, Box]) -> Program:
        """The same program with its unbound inputs fixed to these (min, extent) pairs."""
        return replace(self, _unbound=tuple(i._replace(box=boxes[i.name]) for i in self._unbound))

    def define(self, hl: ModuleType = pyhalide) -> dict[str, Any]:
        """Runs the definitions alone, and returns the script's variables, such as `pipeline`."""
        variables: dict[str, Any] = {"hl": hl, "np": np}
        exec(_COMPILED_HELPERS, variables)
        execute(self._algorithm(), variables)
        return variables

    def build(self, hl: ModuleType = pyhalide) -> Instance:
        """Runs all of the script but its last line, with `hl` as the module."""
        variables = self.define(hl)
        execute(f"{self.schedule}\n{self._binding()}", variables)
        return Instance(self, variables)

    def _algorithm(self) -> str:
        names = ", ".join(output.name for output in self._outputs)
        return f"{self.definitions}\npipeline = hl.Pipeline([{names}])"

    def _buffers(self) -> str:
        images = (
            Image(name, type_, seed=7).filled(zip(*region, strict=True))
            for name, types, region in self._outputs
            for type_ in types
        )
        return f"[{', '.join(images)}]"

    def _binding(self) -> str:
        sizes = f"sizes = {list(self._outputs[0].region.extents)}"
        lines = [f"outputs = {self._buffers()}" if self._supplies_buffers else sizes]
        if any(image.box is None for image in self._unbound):
            # Halide takes sizes here only if there is one output.
            by_size = "sizes" if len(self._outputs) == 1 else self._buffers()
            target = "outputs" if self._supplies_buffers else by_size
            lines.append(f"pipeline.infer_input_bounds({target})")
        lines += [line for image in self._unbound for line in image.bound(image.box)]
        return "\n".join(lines)


@dataclass(frozen=True)
class Instance:
    """A Program that has been built. `variables` are those of its script."""

    program: Program
    variables: dict[str, Any]

    @property
    def pipeline(self) -> Any:
        """It has the schedule, and its inputs are bound."""
        return self.variables["pipeline"]

    @property
    def sizes(self) -> Any:
        """What to pass to `realize` or `check`: a list of extents, or of output Buffers."""
        return self.variables["outputs" if self.program._supplies_buffers else "sizes"]

    def _resized(self, sizes: Sequence[int]) -> Instance:
        """Binds the same pipeline for other output extents, with no need to compile it again."""
        program = self.program._with_sizes(sizes)
        for image in program._unbound:
            self.variables[image.name].reset()
        execute(program._binding(), self.variables)
        return Instance(program, self.variables)

    def _input_boxes(self) -> dict[str, Box]:
        """The sizes that the unbound inputs were given."""
        box_of, images = self.variables["box_of"], self.program._unbound
        return {i.name: tuple(box_of(self.variables[i.name].get())) for i in images}

    def run(self, *args: Any, **options: Any) -> list[NDArray[Any]]:
        """Each component of each output, computed afresh. The arguments go to `realize`."""
        if not self.program._supplies_buffers:
            result = self.pipeline.realize(self.variables["sizes"], *args, **options)
            buffers = result if isinstance(result, tuple) else [result]
            return [_requested(buffer, self.variables["sizes"]) for buffer in buffers]
        execute(f"outputs = {self.program._buffers()}", self.variables)
        buffers = self.variables["outputs"]
        self.pipeline.realize(buffers, *args, **options)
        for buffer in buffers:
            buffer.copy_to_host()  # Halide leaves it on the device
        return [np.array(buffer) for buffer in buffers]


def _requested(buffer: Any, sizes: list[int]) -> NDArray[Any]:
    """Halide returns all that it computed of an output that another one reads."""
    firsts = [-buffer.dim(d).min() for d in range(len(sizes))]
    spans = [slice(first, first + size) for first, size in zip(firsts, sizes, strict=True)]
    index: Any = (*reversed(spans), ...)
    return np.array(np.asarray(buffer)[index])


_HELPERS = {"noise(": _NOISE, "box_of(": _BOX_OF, "(smear,": _SMEAR}
_COMPILED_HELPERS = compile("".join(_HELPERS.values()), "<generated program>", "exec")
