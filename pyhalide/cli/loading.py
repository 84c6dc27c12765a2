"""From a Source to a Pipeline, with whatever the user gave bound to it."""

from __future__ import annotations

from dataclasses import dataclass

from pyhalide.api.pipeline import Pipeline
from pyhalide.cli.binding import bind_inputs, bind_params
from pyhalide.cli.files import Archive, read_archive
from pyhalide.cli.outputs import Sizes, requested_sizes
from pyhalide.cli.scripts import pipeline_in
from pyhalide.cli.source import Source


@dataclass(frozen=True)
class Loaded:
    """`sizes` is what `check` and `realize` take: extents, output Buffers, or None if left open."""

    pipeline: Pipeline
    sizes: Sizes | None
    archive: Archive
    notes: tuple[str, ...] = ()


def load(source: Source) -> Loaded:
    """Runs a script afresh each time. Inputs and Params that nobody gave stay unbound."""
    params = dict(source.params)
    pipeline = pipeline_in(source.path, source.name, params) if source.is_script else _read(source)
    archive = read_archive(source.archive) if source.archive else Archive()
    frozen = pipeline._runner.frozen()
    bind_params(frozen, params, archive)
    bind_inputs(frozen, source, archive)
    return Loaded(pipeline, requested_sizes(frozen, source.sizes, archive), archive)


def _read(source: Source) -> Pipeline:
    from pyhalide.formats import deserialize_pipeline

    externs, files = source.allowed_externs, source.allowed_files
    return deserialize_pipeline(source.path, allow_externs=externs, allow_files=files)
