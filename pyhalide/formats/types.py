"""Types, to and from their records."""

from __future__ import annotations

from functools import cache

from pyhalide import ir
from pyhalide.api.types import VALUE_TYPES
from pyhalide.formats.limits import unsupported
from pyhalide.formats.schema import ENUMS, Record

_CODES = {ir.TypeCode[name.upper()]: name for name in ENUMS["TypeCode"]}
_TYPES = {(_CODES[type_.code], type_.bits, 1): type_ for type_ in (*VALUE_TYPES, ir.HANDLE)}


def read_type(record: Record, *, may_be_handle: bool = False) -> ir.Type:
    type_ = _TYPES.get((record.code, record.bits, record.lanes))
    if type_ is None or (type_ is ir.HANDLE and not may_be_handle):
        unsupported(f"a value of type {record.code}({record.bits}, {record.lanes})")
    return type_


@cache
def write_type(type_: ir.Type) -> Record:
    return Record("Type", code=_CODES[type_.code], bits=type_.bits, lanes=1)
