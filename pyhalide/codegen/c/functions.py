"""C for statements. The pipeline is one function, and each parallel loop is another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pyhalide.codegen.c import survey
from pyhalide.codegen.c.accessors import anywhere
from pyhalide.codegen.c.expressions import Expressions, Symbol
from pyhalide.codegen.c.legalize import Legalizer
from pyhalide.codegen.c.registers import Vector
from pyhalide.codegen.c.scalars import not_lowered
from pyhalide.codegen.c.source import Body, Unit, commas, unsigned
from pyhalide.codegen.c.storage import Storage, Uses
from pyhalide.codegen.sites import ProfiledFuncs
from pyhalide.codegen.types import scalar_name
from pyhalide.ir import (
    NOTHING,
    TRUE,
    UINT8,
    Add,
    Allocate,
    AssertStmt,
    Atomic,
    Evaluate,
    For,
    Free,
    Has,
    IfThenElse,
    Invoke,
    LetStmt,
    Load,
    LoopKind,
    Memory,
    Prefetch,
    Probe,
    Stmt,
    Store,
    statements,
)

_SMALLEST_TILE = 128  # bytes
_LONG_FUNCTION = 200  # lines
_POLL_PERIOD = 1 << 16  # iterations of innermost loops
_STRETCH = 1 << 12  # iterations, in an innermost loop that polls for itself

# Each run has its own, so that none waits for another, or for a thread that a fork left behind.
_LOCK = Memory("mutex", UINT8)
_LOCKING = """\
int sched_yield(void);
INLINE u8 *acquire(u8 *lock) {
  while (__atomic_test_and_set(lock, __ATOMIC_ACQUIRE)) sched_yield();
  return lock;
}
INLINE void relinquish(u8 **holder) { __atomic_clear(*holder, __ATOMIC_RELEASE); }"""


@dataclass
class Shared:
    """What all the functions of a program have in common."""

    unit: Unit
    locked: set[Memory]
    uses: Uses
    funcs: ProfiledFuncs
    legalizer: Legalizer

    @classmethod
    def of(cls, unit: Unit, body: Stmt) -> Shared:
        uses = Uses(survey.indexed_memory(body), survey.lent_memory(body))
        return cls(
            unit, survey.locked_memory(body), uses, ProfiledFuncs(body), Legalizer(unit.target)
        )


class Function:
    """Emits statements. A failure returns at once, and leaves the runtime to free memory."""

    expressions_class, storage_class = Expressions, Storage

    def __init__(self, shared: Shared, parent: Function | None = None) -> None:
        self.shared, self.unit = shared, shared.unit
        self.body = Body(shared.unit)
        self.values: Expressions = self.expressions_class(
            self.body, shared.legalizer, parent.values if parent else None
        )
        self.storage: Storage = self.storage_class(
            self.values, shared.uses, shared.funcs, parent.storage if parent else None
        )
        self._may_poll = self._holds_tile = False
        if shared.locked and not parent:
            self.values.bind(_LOCK, lock := self.unit.name_for(_LOCK))
            self.body.line(f"u8 {lock}[64] __attribute__((aligned(64))) = {{0}};")

    def declarations(self, symbol: Symbol, value: str | Vector) -> list[tuple[str, str]]:
        """The C type and name of each variable that holds a symbol."""
        if isinstance(value, Vector):
            return [(self.unit.type(value.element, value.width), piece) for piece in value.pieces]
        suffix = " *restrict" if isinstance(symbol, Memory) else ""
        return [(scalar_name(symbol.type) + suffix, value)]

    def define(
        self, head: str, parameters: Sequence[tuple[str, str]], arguments: Sequence[str]
    ) -> None:
        """Adds a function that passes `arguments` to the body, under the names in `parameters`.

        The body is a function of its own, because compilers heed `restrict` only on parameters.
        """
        name = self.unit.fresh("body")
        signature = commas(["Context *context", *map(" ".join, parameters)])
        lines = "\n".join(["  i64 work = 0;", *self.body.lines, "  return 0;"])
        self.unit.functions.append(
            f"OUTLINE int {name}({signature}) {{\n{lines}\n}}\n"
            f"{head} {{\n  return {name}({commas(['context', *arguments])});\n}}\n"
        )

    def emit(self, block: Stmt) -> None:
        with self.storage.block():
            for stmt in statements(block):
                self._statement(stmt)

    def _statement(self, stmt: Stmt) -> None:
        values = self.values
        match stmt:
            case Store():
                values.store(stmt)
            case LetStmt(var, value):
                found = values.value(value)
                if isinstance(found, str) and not found.isidentifier():  # closures hold variables
                    found = self._variable(scalar_name(var.type), found)
                values.bind(var, found)
            case For() if stmt.kind is LoopKind.PARALLEL or self._is_better_apart(stmt):
                self._outline(stmt)
            case For():
                self.loop(stmt, *self._ends(stmt))
            case IfThenElse(condition, then, otherwise):
                with values.scope(f"if ({values.value(condition)})"):
                    self.emit(then)
                if otherwise is not NOTHING:
                    with values.scope("else"):
                        self.emit(otherwise)
            case AssertStmt(condition):
                values.fail_unless(values.value(condition), stmt)
            case Invoke():
                with values.scope(""):  # it may store to anything that it is given
                    values.act(stmt)
            case Prefetch(Load(memory, at)):
                address = anywhere(self.unit, values.lookup(memory), values.value(at))
                self.body.line(f"__builtin_prefetch({address});")
            case Probe():
                self._probe(stmt)
            case Allocate():
                self.storage.allocate(stmt)
            case Free(memory):
                self.storage.free(memory)
            case Atomic():
                self._atomic(stmt)
            case Evaluate():
                pass  # no expression has an effect
            case _:
                raise not_lowered(stmt)

    def _variable(self, type_name: str, value: str) -> str:
        name = self.unit.fresh("v")
        self.body.line(f"{type_name} {name} = {value};")
        return name

    def _ends(self, loop: For) -> tuple[str, str]:
        first, extent = self.values.value(loop.min), self.values.value(loop.extent)
        return first, self._variable("i64", f"{first} + {extent}")

    def loop(self, loop: For, first: str, stop: str) -> None:
        """Runs the body in order, and polls each time that innermost loops have done enough."""
        counter, is_innermost = self.unit.fresh("n"), not loop.body.has & Has.LOOP
        self.values.bind(loop.var, counter)
        # Given a call in the loop, gcc may keep a whole tile of accumulators in memory.
        tiles = {
            memory for memory, size in self.storage.in_registers.items() if size >= _SMALLEST_TILE
        }
        held, self._holds_tile = self._holds_tile, self._holds_tile or survey.stores_to(loop, tiles)
        polls = not (self._holds_tile or survey.is_brief(loop))
        if is_innermost and self._may_poll:
            polls = polls and not survey.walks_memory(loop)  # a short row would notice the cost
            self.body.line(f"work += {stop} > {first} ? {stop} - {first} : 0;")
        outer, self._may_poll = self._may_poll, self._may_poll or polls
        head = f"for (i64 {counter} = {first}; {counter} < {stop};"
        if polls and is_innermost:
            with self.body.braces(f"{head})"):
                self._stretch(loop, counter, stop)
        else:
            with self.values.scope(f"{head} {counter}++)"):
                if polls:
                    with self.body.braces(f"if (UNLIKELY(++work > {_POLL_PERIOD}))"):
                        self.body.line("work = 0;")
                        self.body.return_unless_zero("context->poll(context)")
                self.emit(loop.body)
        self._may_poll, self._holds_tile = outer, held

    def _stretch(self, loop: For, counter: str, stop: str) -> None:
        """Some iterations of an innermost loop, which has no time to ask between each two."""
        later = f"{counter} + {_STRETCH}"
        end = self._variable("i64", f"{later} < {stop} ? {later} : {stop}")
        with self.values.scope(f"for (; {counter} < {end}; {counter}++)"):
            self.emit(loop.body)
        with self.body.braces(f"if (UNLIKELY({counter} < {stop}))"):
            self.body.return_unless_zero("context->poll(context)")

    def _is_better_apart(self, loop: For) -> bool:
        """Compile time grows faster than a function does, and functions compile side by side."""
        if (
            self._holds_tile
            or not loop.body.has & Has.LOOP
            or len(self.body.lines) < _LONG_FUNCTION
        ):
            return False
        return not survey.is_brief(loop) and not survey.stores_to(loop, self.storage.in_registers)

    def _outline(self, loop: For) -> None:
        """Makes the loop a Task, with a closure of all that it uses."""
        first, stop = self._ends(loop)
        inner, name = Function(self.shared, self), self.unit.fresh("task")
        inner.loop(loop, "first", "stop")
        captured = inner.values.captured.items()
        fields = list(dict.fromkeys(x for each in captured for x in self.declarations(*each)))
        members = "".join(f" {type_name} {member};" for type_name, member in fields)
        head = f"HIDDEN int {name}(Context *context, const void *closure, i64 first, i64 stop)"
        self.unit.define(name, f"struct {name} {{{members} }};\n{head};")
        inner.define(
            head,
            [("i64", "first"), ("i64", "stop"), *fields],
            ["first", "stop", *(f"((struct {name} *)closure)->{x}" for _, x in fields)],
        )
        with self.values.scope(f"if ({first} < {stop})"):
            self.body.line(f"struct {name} closure = {{{commas(x for _, x in fields)}}};")
            if loop.kind is LoopKind.PARALLEL:
                call = f"context->parallel_for(context, {name}, &closure, {first}, {stop})"
            else:
                call = f"{name}(context, &closure, {first}, {stop})"
            self.body.return_unless_zero(call)
            self.body.line(f"work += {_POLL_PERIOD // 16};")

    def _probe(self, probe: Probe) -> None:
        number = self.shared.funcs.number(probe.array)
        if probe.is_exact:
            self.body.line(f"context->mark(context, {number});")
        else:
            self.body.line(f"context->activity = {number};")

    def _atomic(self, stmt: Atomic) -> None:
        store = survey.lone_update(stmt)
        with self.values.scope(""):
            if store is None or store.memory in self.shared.locked:
                if self.shared.locked:  # or else it stores nothing
                    self.unit.define("acquire", _LOCKING)
                    holder = "__attribute__((cleanup(relinquish), unused)) u8 *holder"
                    self.body.line(f"{holder} = acquire({self.values.lookup(_LOCK)});")
                self.emit(stmt.body)
                return
            for let in statements(stmt.body)[:-1]:
                self._statement(let)
            with self.values.scope(f"if ({self.values.value(store.mask)})"):
                self._update(store)

    def _update(self, store: Store) -> None:
        values, element = self.values, store.memory.type
        pointer = f"{values.lookup(store.memory)} + {values.value(store.index)}"
        reads = [Load(store.memory, store.index, mask) for mask in (TRUE, store.mask)]
        match store.value:
            case Add(old, gain) if (
                old in reads and element.is_integer and not survey.reads(gain, store.memory)
            ):
                self.body.line(
                    f"__atomic_fetch_add({pointer}, {values.value(gain)}, __ATOMIC_RELAXED);"
                )
                return
        name, bits = scalar_name(element), scalar_name(unsigned(element))
        cell = self._variable(f"{bits} *", f"({bits} *)({pointer})")
        self.body.line(f"union {{ {name} value; {bits} bits; }} seen, updated;")
        self.body.line(f"seen.bits = __atomic_load_n({cell}, __ATOMIC_RELAXED);")
        with values.scope("for (;;)"):
            for read in reads:
                values.assume(read, "seen.value")
            self.body.line(f"updated.value = {values.value(store.value)};")
            self.body.line(
                f"if (__atomic_compare_exchange_n({cell}, &seen.bits, updated.bits, 1, "
                "__ATOMIC_RELAXED, __ATOMIC_RELAXED)) break;"
            )
