"""C text under construction: a translation unit, and the body of one function in it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pyhalide.codegen.c.target import Target
from pyhalide.codegen.sites import Site
from pyhalide.codegen.types import scalar_name
from pyhalide.ir import INT8, Expr, Memory, Type, TypeCode, Var

# The same cells are read as lanes, as words and as vectors, so every type may alias.
_PRELUDE = """\
#define MAY_ALIAS __attribute__((may_alias))
#ifdef __CHAR_UNSIGNED__
typedef signed char i8 MAY_ALIAS;
#else
typedef char i8 MAY_ALIAS;
#endif
typedef short i16 MAY_ALIAS; typedef int i32 MAY_ALIAS; typedef long long i64 MAY_ALIAS;
typedef unsigned char u8 MAY_ALIAS; typedef unsigned short u16 MAY_ALIAS;
typedef unsigned u32 MAY_ALIAS; typedef unsigned long long u64 MAY_ALIAS;
typedef float f32 MAY_ALIAS; typedef double f64 MAY_ALIAS;
#define INLINE static inline __attribute__((always_inline, unused))
#define OUTLINE static __attribute__((noinline, unused))
#define HIDDEN __attribute__((visibility("hidden")))
#define UNLIKELY(condition) __builtin_expect(condition, 0)
#ifdef __clang__
#define SHUFFLE(Picks, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(Picks, a, b, ...) __builtin_shuffle(a, b, (Picks){__VA_ARGS__})
#endif
"""


def literal(type_: Type, value: float) -> str:
    """A constant with the C type of one lane."""
    name = scalar_name(type_)
    if not type_.is_float:
        return f"({name}){value}" if abs(value) < 1 << 31 else f"({name}){int(value) % 2**64}ULL"
    if math.isfinite(value):
        return f"({name}){float(value).hex()}"
    sign = "-" if math.copysign(1, value) < 0 else ""
    return f"({name}){sign}" + ('__builtin_nan("")' if math.isnan(value) else "__builtin_inf()")


def signed(type_: Type) -> Type:
    """The signed scalar integer that is as large as one lane."""
    return INT8.with_bits(8 * type_.bytes)


def unsigned(type_: Type) -> Type:
    """The unsigned scalar integer that is as large as one lane."""
    return signed(type_).with_code(TypeCode.UINT)


def slot_member(content: Expr | Memory) -> str:
    """The member of a Slot that holds a scalar, or the address of a Memory."""
    if isinstance(content, Memory):
        return "pointer"
    return "real" if content.type.is_float else "integer"


def commas(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


class Unit:
    """A C file. Types and helpers are defined as they are first needed, and names are numbers."""

    def __init__(self, target: Target, interface: str) -> None:
        self.target = target
        self.uses_libm = False
        self.functions: list[str] = []
        self.sites: list[Site] = []
        self.prelude = _PRELUDE + interface
        self._definitions: dict[str, str] = {}
        self._serials = itertools.count()

    def fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self._serials)}"

    def name_for(self, symbol: Var | Memory) -> str:
        return self.fresh("m" if isinstance(symbol, Memory) else "n")

    def libm(self, name: str, arity: int) -> str:
        """What to call for a function of doubles in the C library."""
        self.uses_libm = True
        return self.define(name, f"f64 {name}({commas(['f64'] * arity)}) __attribute__((const));")

    def define(self, name: str, text: str) -> str:
        """Adds the definition of `name`, unless it has one."""
        self._definitions.setdefault(name, text)
        return name

    def macro(self, name: str, parameters: str, text: str) -> str:
        """Quicker to compile than a function. Any variable that it declares starts with `_`."""
        return self.define(name, f"#define {name}({parameters}) {text}")

    def type(self, element: Type, width: int = 1) -> str:
        """The name of a C type. A vector type has an unaligned twin, whose name adds a `u`."""
        lane = scalar_name(element)
        if width == 1:
            return lane
        name = f"{lane}x{width}"
        if name not in self._definitions:
            size = f"vector_size({width * element.bytes}), may_alias"
            self._definitions[name] = (
                f"typedef {lane} {name} __attribute__(({size}));\n"
                f"typedef {lane} {name}u __attribute__(({size}, aligned(1)));"
            )
        return name

    def definitions(self) -> str:
        """With the `prelude`, all that `functions` need."""
        return "".join(f"{text}\n" for text in self._definitions.values())


class Body:
    """The statements of a C function."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.lines: list[str] = []
        self._indent = "  "
        self._temporaries: dict[tuple[str, str], str] = {}

    def line(self, text: str) -> None:
        self.lines.append(self._indent + text)

    def let(self, type_name: str, text: str) -> str:
        """A variable that holds `text`. Until `forget`, equal texts share one."""
        name = self._temporaries.get((type_name, text))
        if name is None:
            name = self._temporaries[type_name, text] = self.unit.fresh("t")
            self.line(f"{type_name} {name} = {text};")
        return name

    def return_unless_zero(self, call: str) -> None:
        self.line(f"{{ int status = {call}; if (UNLIKELY(status)) return status; }}")

    def forget(self) -> None:
        """Stops sharing the variables so far, because memory may have changed."""
        self._temporaries.clear()

    @contextmanager
    def braces(self, head: str) -> Iterator[None]:
        self.line(f"{head} {{".lstrip())
        self._indent += "  "
        yield
        self._indent = self._indent[:-2]
        self.line("}")
        self.forget()
