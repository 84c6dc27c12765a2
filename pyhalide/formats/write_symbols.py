"""The names that a pipeline's Funcs, parameters and Buffers go by in a file."""

from __future__ import annotations

import itertools

from pyhalide import graph, ir
from pyhalide.api.freezing import Snapshot, freeze
from pyhalide.api.parameters import ImageSource
from pyhalide.api.sources import ParamSource, Source, by_symbol
from pyhalide.api.state import FuncState
from pyhalide.formats.limits import Unfit


class Names:
    """Halide knows things by name alone, so a Func or Buffer that shares one gets a suffix.

    Halide allows no dot in the name of a Func, so that becomes an underscore.

    `funcs` also has the Func through which Halide reads each ImageParam, and `read_through` leads
    to those that this adds. `externals` gains each parameter as it is used.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        pipeline = snapshot.pipeline
        self.funcs = list(zip(snapshot.funcs, pipeline.funcs, strict=True))
        self.read_through: dict[ir.Array, ir.Array] = {}
        present = {func.name for func in pipeline.funcs}
        images = [source for source in snapshot.inputs if isinstance(source, ImageSource)]
        for image in images:
            if f"{image.name}_im" not in present:
                copy = image.as_func()
                self.funcs.append((copy, freeze([copy]).pipeline.funcs[-1]))
                self.read_through[image.array] = copy.array
        sources: set[Source] = {*snapshot.watched}
        for state, _ in self.funcs:
            sources |= {state, *state.all_sources}
        self.owners = by_symbol(frozenset(sources))
        self.externals: dict[str, ImageSource | ParamSource | FuncState] = {}

        self.taken = {*(image.name for image in images), *(p.var.name for p in snapshot.params)}
        if "" in self.taken:
            raise Unfit("one of its parameters has an empty name. Give it one.")
        self.taken.add("")  # in a file, it stands for no Func at all
        self._names = {image.array: image.name for image in images}
        exact = {f"{image.name}_im" for image in images}  # the reader knows these by their names
        for array in (*pipeline.outputs, *(f.array for _, f in self.funcs), *pipeline.inputs):
            if array not in self._names:
                name = array.name
                is_own_func = array in pipeline.func_of and name not in exact
                self._names[array] = self._unique(name.replace(".", "_") if is_own_func else name)
        self.funcs.sort(key=lambda pair: self.of(pair[1].array))
        self._indices = {func.array: at for at, (_, func) in enumerate(self.funcs)}

    def _unique(self, name: str) -> str:
        names = itertools.chain([name], (f"{name}${n}" for n in itertools.count(1)))
        self.taken.add(found := next(one for one in names if one not in self.taken))
        return found

    def of(self, array: ir.Array) -> str:
        return self._names.get(array, array.name)

    def index(self, array: ir.Array) -> int:
        return self._indices[array]

    def output_buffers(self, func: graph.Func | FuncState) -> list[str]:
        name, count = self.of(func.array), len(func.array.types)
        return [f"{name}.{k}" for k in range(count)] if count > 1 else [name]

    def external(self, source: ImageSource | ParamSource | FuncState) -> str:
        """The name of a parameter that the reader must supply. For a Func, its output buffer's."""
        if isinstance(source, FuncState):
            name = self.output_buffers(source)[0]
        else:
            name = source.var.name if isinstance(source, ParamSource) else source.name
        if self.externals.setdefault(name, source) is not source:
            raise Unfit(f"two of its parameters are called {name}. Give each a name of its own.")
        return name

    def shaped(self, array: ir.Array) -> str:
        """The name of the buffer that has the shape of `array`."""
        source = self.owners[array]
        return (
            self.external(source)
            if isinstance(source, (ImageSource, FuncState))
            else self.of(array)
        )

    def origin(self, array: ir.Array, name: str) -> dict[str, str]:
        """The field by which a node says that it reads a parameter, or an embedded Buffer."""
        is_parameter = isinstance(self.owners[array], (ImageSource, FuncState))
        return {"param_name" if is_parameter else "image_name": name}
