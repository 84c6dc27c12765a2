"""The files of weights and of samples are each a JSON object that says what it is for."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pyhalide.autoschedule.costs import Formula


def dumped(kind: str, version: int, formula: Formula, contents: Mapping[str, Any]) -> str:
    whole = {**_head(kind, version, formula), **contents}
    return json.dumps(whole, separators=(",", ":"), allow_nan=False) + "\n"


@contextmanager
def parsed(data: bytes, kind: str, version: int, formula: Formula) -> Iterator[dict[str, Any]]:
    """Whatever is wrong with it, here or in the block, gives a ValueError that says so."""
    wanted = _head(kind, version, formula)
    try:
        saved = json.loads(data)
    except (ValueError, RecursionError):
        saved = None
    if not isinstance(saved, dict) or saved.get("format") != wanted["format"]:
        raise ValueError(f"It is damaged, or is no file of pyhalide's {kind}.")
    if (found := saved.get("version")) != version:
        raise ValueError(f"It is of version {found!r}, and this pyhalide reads {version}.")
    if any(saved.get(key) != wanted[key] for key in ("formula", "features")):
        raise ValueError(f"It is for other features than those of this pyhalide's {formula.name}.")
    try:
        yield saved
    except KeyError as error:
        raise ValueError(f"It is damaged: it has no {error}.") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"It is damaged: {str(error).rstrip('.')}.") from None


def _head(kind: str, version: int, formula: Formula) -> dict[str, Any]:
    return {
        "format": f"pyhalide {kind}",
        "version": version,
        "formula": formula.name,
        "features": list(formula.features),
    }
