"""A schedule as Python that needs only `pipeline`.

It takes Funcs and their Vars by position, since made-up names differ from one build to the next.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from pyhalide import graph, ir
from pyhalide.api.state import FuncState
from pyhalide.autoschedule.names import Names, stem
from pyhalide.autoschedule.nodes import Node, Stage
from pyhalide.strategies._schedule import identifier

_WIDTH = 100


class Script:
    """`numbered` lists the Funcs as `get_func` does. `copies` has the Func of each ImageParam."""

    def __init__(self, numbered: Sequence[FuncState], copies: dict[ir.Array, FuncState]) -> None:
        self._numbers = {state: number for number, state in enumerate(numbered)}
        self._states = {**{state.array: state for state in numbered}, **copies}
        self._taken = {"pipeline", "_", "guard"}
        self._funcs: dict[Node, str] = {}
        self._stagings: dict[tuple[Node, Node], str] = {}  # by source and caller
        self._loops: dict[tuple[str, bool], str] = {}
        self._handles: list[str] = []
        self._old_vars: list[str] = []
        self._new_vars: list[str] = []
        self._conditions: list[str] = []
        self._paragraphs: list[list[str]] = []

    def __str__(self) -> str:
        variables = [*self._old_vars, *self._new_vars]
        if any("guard)" in line for lines in self._paragraphs for line in lines):
            variables.append("guard = hl.TailStrategy.GuardWithIf")
        head = (["import pyhalide as hl"], self._handles, variables, self._conditions)
        parts = (*head, *self._paragraphs)
        return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"

    def func(self, node: Node) -> str:
        """Its variable. All are taken before any directive, since rfactor renumbers the Funcs."""
        if node not in self._funcs:
            state = self._states[node.copied or node.array]
            variable = self._funcs[node] = self._variable(node.array.name)
            self._handles.append(f"{variable} = pipeline.get_func({self._numbers[state]})")
            self._unpack([var.name for var in state.args], False, f"{variable}.args()")
            for update, stage in enumerate(state.plan.stages[1:]):
                rvars = [rvar.var.name for rvar in stage.definition.domain]
                self._unpack(rvars, True, f"{variable}.rvars({update})")
        return self._funcs[node]

    def stage(self, stage: Stage) -> str:
        return self.func(stage.node) + f".update({stage.number - 1})" * (stage.number > 0)

    def loop(self, name: str, is_rvar: bool) -> str:
        if name == graph.OUTERMOST.name:
            return "hl.Var.outermost()"
        if (name, is_rvar) not in self._loops:
            variable = self._loops[name, is_rvar] = self._variable(name)
            self._new_vars.append(f'{variable} = hl.{"RVar" if is_rvar else "Var"}("{name}")')
        return self._loops[name, is_rvar]

    def split(self, name: str, inner: str, factor: int, is_rvar: bool) -> str:
        """With a guard, any size is right and no buffer has to be larger."""
        outer = self.loop(name, is_rvar)
        return f"split({outer}, {outer}, {self.loop(inner, is_rvar)}, {factor}, guard)"

    def fuse(
        self, loops: Sequence[tuple[str, bool]], names: Names, name: str
    ) -> tuple[str, list[str]]:
        """One loop, and the calls that make it of `loops`: innermost first, and which are RVars."""
        (fused, is_rvar), calls = loops[0], []
        for outer, is_outer_rvar in loops[1:]:
            is_rvar |= is_outer_rvar
            inner, fused = fused, self.loop(names.fresh("r" * is_rvar + name), is_rvar)
            calls.append(f"fuse({inner}, {outer}, {fused})")
        return fused, calls

    def storage(self, node: Node, layout: Sequence[int], alignment: int) -> list[str]:
        """The calls for a `layout`, from the innermost, with rows rounded up to `alignment`."""
        variables = [self.loop(node.stages[0].axes[dimension].name, False) for dimension in layout]
        calls = [f"reorder_storage({', '.join(variables)})"] if layout and layout[0] else []
        return [*calls, f"align_storage({variables[0]}, {alignment})"] if alignment > 1 else calls

    def condition(self, name: str, facts: Sequence[str]) -> str:
        """A variable for all of `facts`. They may ask about RVars that rfactor will take away."""
        variable = self._variable(name)
        for n, fact in enumerate(facts):
            self._conditions.append(f"{variable} {'&=' if n else '='} {fact}")
        return variable

    def paragraph(self) -> None:
        self._paragraphs.append([])

    def comment(self, text: str) -> None:
        self._paragraphs.append([f"# {text}"])

    def chain(self, subject: str, calls: Sequence[str]) -> None:
        """Calls methods that return `subject`, on as many lines as they need."""
        lines: list[str] = []
        for call in calls:
            if not lines or len(lines[-1]) + 1 + len(call) > _WIDTH:
                lines.append(subject)
            lines[-1] += f".{call}"
        self._paragraphs[-1] += lines

    def factor(self, merge: Stage) -> None:
        """Calls the rfactor that leaves `merge`."""
        assert merge.factoring is not None
        partial, splits, preserved = merge.factoring
        subject = self.stage(merge)
        self.chain(subject, [self.split(*split, is_rvar=True) for split in splits])
        pairs = (f"({self.loop(rvar, True)}, {self.loop(var, False)})" for rvar, var in preserved)
        variable = self._funcs[partial] = self._variable(f"{self.func(merge.node)}_intm")
        self._paragraphs[-1].append(f"{variable} = {subject}.rfactor([{', '.join(pairs)}])")

    def stage_through(self, source: Node, callers: Sequence[Node]) -> str:
        """A wrapper of `source` for `callers`."""
        wrapper = f"{self.func(source)}.in_([{', '.join(map(self.func, callers))}])"
        self._stagings.update({(source, caller): wrapper for caller in callers})
        return wrapper

    def pack(self, copy: Node, stored: Collection[Stage]) -> None:
        """Makes the `copy` of an input, after its readers. `stored` has the stages not inlined.

        It is a wrapper, since the image's own Func is shared by every pipeline that reads it.
        """
        nodes = {stage.node for stage in stored}
        readers = (
            stage.node
            for stage, _ in copy.readers
            if stage in stored or (stage.node not in nodes and stage.node.array in self._states)
        )
        callers = (self._stagings.get((copy, node)) or self.func(node) for node in readers)
        wrapper = f"{self.func(copy)}.in_([{', '.join(dict.fromkeys(callers))}])"
        self._funcs[copy] = self._variable(f"{copy.array.name.removesuffix('_im')}_copy")
        self._paragraphs[-1].append(f"{self._funcs[copy]} = {wrapper}")

    def _variable(self, name: str) -> str:
        variable = identifier(stem(name), self._taken)
        self._taken.add(variable)
        return variable

    def _unpack(self, names: Sequence[str], are_rvars: bool, value: str) -> None:
        new = [name for name in names if (name, are_rvars) not in self._loops]
        self._loops.update({(name, are_rvars): self._variable(name) for name in new})
        targets = [self._loops[name, are_rvars] if name in new else "_" for name in names]
        if new:
            pattern = ", ".join(targets) if targets[1:] else f"({targets[0]},)"
            self._old_vars.append(f"{pattern} = {value}")
