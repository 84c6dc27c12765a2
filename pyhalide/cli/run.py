"""Runs a pipeline once, and writes its outputs."""

from __future__ import annotations

import math
import os
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyhalide import ir
from pyhalide.api.buffer import Buffer
from pyhalide.api.running import Frozen
from pyhalide.api.storage import Storage
from pyhalide.cli import files
from pyhalide.cli.archives import check_keys, write_archive
from pyhalide.cli.binding import images_of, the_one
from pyhalide.cli.command import Outcome, UsageError, usable_engine
from pyhalide.cli.completing import completed
from pyhalide.cli.loading import Loaded, load
from pyhalide.cli.outputs import regions_in, slot_names
from pyhalide.cli.source import Named, add_source_arguments, named_path, source_from
from pyhalide.engines.settings import AUTO, ENGINES

EXAMPLES = """
    pyhalide run blur.hlpipe --input photo.png --output blurred.png
    pyhalide run tone.py:Tone --input photo.jpg --param gamma=2.2 --convert --output toned.png
    pyhalide run train.hlpipe --inputs batch.npz --output results.npz
    pyhalide run sums.py:pipeline --size 64x48 --output rows=rows.npy --engine reference
"""


def add_arguments(parser: ArgumentParser) -> None:
    add_source_arguments(parser)
    parser.add_argument(
        "-o",
        "--output",
        metavar="[NAME=]PATH",
        action="append",
        default=[],
        type=named_path,
        help="an image or .npy file for one output, or a .npz file for all inputs and outputs",
    )
    parser.add_argument(
        "--engine", choices=(*ENGINES, AUTO), help="by default PYHALIDE_ENGINE, or else auto"
    )


def run(options: Namespace) -> Outcome:
    source = source_from(options)
    engine = usable_engine(options.engine, tries_compiler=False)  # its code may be in the cache
    for _, path in options.output:
        files.check_writable(path, source)
    loaded = completed(load(source))
    frozen = loaded.pipeline._runner.frozen()
    destinations = _destinations(loaded, options.output, source.converts)
    _warn_of_undefined_cells(loaded)
    storages = _realize(loaded, engine)
    for path, slot in destinations.items():
        if slot is None:
            write_archive(path, _everything(loaded, storages))
        else:
            files.write_array(path, _array(storages[slot]))
    outputs = [
        _summary(name, storage, [path for path, own in destinations.items() if own in (slot, None)])
        for slot, (name, storage) in enumerate(zip(slot_names(frozen), storages, strict=True))
    ]
    notes = [*loaded.notes, *([] if destinations else ["Nothing was written: see --output."])]
    data = {"engine": _engine_used(frozen), "outputs": outputs, "notes": notes}
    return Outcome("\n".join([*map(_line, outputs), *notes]), data)


def _destinations(loaded: Loaded, flags: Sequence[Named], converts: bool) -> dict[str, int | None]:
    """The position of the output that each path is for, or None for all."""
    assert loaded.sizes is not None
    frozen = loaded.pipeline._runner.frozen()
    regions, found = regions_in(frozen, loaded.sizes), dict[str, int | None]()
    slots = [(name, slot) for slot, name in enumerate(slot_names(frozen))]
    for name, path in flags:
        if os.path.realpath(path) in map(os.path.realpath, found):
            raise UsageError(f"--output names {path} twice.")
        if files.suffix_of(path) == ".npz":
            if name:
                raise UsageError(f"A .npz file takes all the outputs. Write {name} to a .npy file.")
            params = (param.var.name for param in frozen.snapshot.params)
            check_keys([*params, *(image.name for image in images_of(frozen))])
            found[path] = None
        else:
            slot = found[path] = the_one("output", name, slots)
            array, type_ = frozen.slots[slot]
            files.check_holds(path, type_, regions[array].extents, converts)
    return found


def _warn_of_undefined_cells(loaded: Loaded) -> None:
    frozen = loaded.pipeline._runner.frozen()
    funcs = (frozen.snapshot.pipeline.func_of[array] for array in frozen.outputs)
    is_undef = [
        not func.extern and func.stages[0].written.values[component].has & ir.Has.UNDEF
        for func in funcs
        for component in range(len(func.array.types))
    ]
    for slot, name in enumerate(slot_names(frozen)):
        if is_undef[slot] and slot not in loaded.archive.starts:
            warnings.warn(
                f"{name} starts from undef, so some of its values may be arbitrary. To update it "
                f"in place, give --input {name}=PATH.",
                stacklevel=1,
            )


def _realize(loaded: Loaded, engine: str) -> list[Storage]:
    assert loaded.sizes is not None
    made: Any = loaded.pipeline.realize(loaded.sizes, engine=engine)
    buffers: Any = loaded.sizes if made is None else [made] if isinstance(made, Buffer) else made
    return [buffer._storage for buffer in buffers]


def _engine_used(frozen: Frozen) -> str | None:
    return next(filter(None, (one.last_engine for one in frozen.executables.values())), None)


def _array(storage: Storage) -> NDArray[Any]:
    return np.asarray(storage.data.T, order="C")


def _everything(loaded: Loaded, outputs: Sequence[Storage]) -> dict[str, Any]:
    """What --inputs needs to repeat the run."""
    frozen = loaded.pipeline._runner.frozen()
    buffers = {f"in_{one.name}": one.storage for one in images_of(frozen) if one.storage}
    buffers |= {f"out_{slot}": storage for slot, storage in enumerate(outputs)}
    arrays = {key: _array(one) for key, one in buffers.items()}
    arrays |= {f"mins_{key}": np.array(one.mins) for key, one in buffers.items() if any(one.mins)}
    for param in frozen.snapshot.params:
        type_ = ir.FLOAT32 if param.var.type is ir.BFLOAT16 else param.var.type
        arrays[f"in_{param.var.name}"] = np.array(param.value, type_.dtype)
    return arrays | {f"init_{slot}": start for slot, start in loaded.archive.starts.items()}


def _summary(name: str, storage: Storage, paths: list[str]) -> dict[str, Any]:
    values = storage.data
    if storage.type is ir.BFLOAT16:
        values = np.asarray(values.astype(np.uint32) << 16).view(np.float32)
    finite = values[np.isfinite(values)] if storage.type.is_float else values
    return {
        "name": name,
        "type": str(storage.type),
        "sizes": list(storage.region.extents),
        "mins": list(storage.mins),
        "lowest": finite.min().item() if finite.size else None,
        "highest": finite.max().item() if finite.size else None,
        "not_finite": values.size - finite.size,
        "files": paths,
    }


def _line(output: dict[str, Any]) -> str:
    def number(value: float) -> str:
        return f"{value:.7g}" if isinstance(value, float) else str(value)

    parts = [f"{output['name']}: {output['type']} {files.show_size(output['sizes'])}"]
    if any(output["mins"]):
        parts[0] += f" from {output['mins']}"
    if output["lowest"] is not None:
        low, high = number(output["lowest"]), number(output["highest"])
        parts.append(low if math.prod(output["sizes"]) == 1 else f"values {low} to {high}")
    if output["not_finite"]:
        parts.append(f"{output['not_finite']} NaN or infinite")
    if output["files"]:
        parts.append(f"written to {' and '.join(output['files'])}")
    return ", ".join(parts)
