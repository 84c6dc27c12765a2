"""From a Source to a Pipeline, with whatever the user gave bound to it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pyhalide.api.pipeline import Pipeline
from pyhalide.api.running import Frozen
from pyhalide.cli.archives import Archive, read_archive
from pyhalide.cli.binding import bind_inputs, bind_params, images_of, wanted_by
from pyhalide.cli.files import read_array
from pyhalide.cli.outputs import Sizes, requested_sizes, slot_names, without_contents
from pyhalide.cli.scripts import pipeline_in
from pyhalide.cli.source import Source


@dataclass(frozen=True)
class Loaded:
    """`sizes` is what `realize` takes: extents or output Buffers. It is None if left open."""

    pipeline: Pipeline
    sizes: Sizes | None
    archive: Archive
    notes: tuple[str, ...] = ()

    @property
    def sizes_to_check(self) -> Sizes | None:
        """With these, the outputs start undefined unless one was given contents."""
        if self.sizes is None or self.archive.starts:
            return self.sizes
        return without_contents(self.sizes)


def load(source: Source) -> Loaded:
    """Runs a script afresh each time. Inputs and Params that nobody gave stay unbound."""
    params = dict(source.params)
    pipeline = pipeline_in(source.path, source.name, params) if source.is_script else _read(source)
    archive = read_archive(source.archive) if source.archive else Archive()
    frozen = pipeline._runner.frozen()
    bind_params(frozen, params, archive)
    bind_inputs(frozen, _without_starts(frozen, source, archive), archive)
    return Loaded(pipeline, requested_sizes(frozen, source.sizes, archive), archive)


def _without_starts(frozen: Frozen, source: Source, archive: Archive) -> Source:
    """An --input that names an output goes into the archive, as its starting contents."""
    inputs = {image.name for image in images_of(frozen)}
    slots = {name: slot for slot, name in enumerate(slot_names(frozen)) if name not in inputs}
    for name, path in source.inputs:
        if (slot := slots.get(name)) is not None:
            wanted = wanted_by(frozen, f"output {name}", *frozen.slots[slot])
            archive.starts[slot] = read_array(path, wanted, source.converts)
            archive.origins[f"init_{slot}"] = path
    return replace(source, inputs=tuple(one for one in source.inputs if one[0] not in slots))


def _read(source: Source) -> Pipeline:
    from pyhalide.formats import deserialize_pipeline

    externs, files = source.allowed_externs, source.allowed_files
    return deserialize_pipeline(source.path, allow_externs=externs, allow_files=files)
