"""The variables of a script, and the names that it gives to what they hold."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

from pyhalide.strategies._schedule import Symbol, identifier
from pyhalide.strategies._spelling import quoted


class Names:
    """`of` has the variable for each ir.Array and ir.Var. `declarations` make the Vars."""

    def __init__(self, of: dict[Any, str], taken: Iterable[str]) -> None:
        self.of, self._taken = dict(of), {*of.values(), *taken}
        self.loops: dict[Symbol, str] = {}
        self.declarations: list[str] = []
        self._labels: set[str] = set()
        self._numbers: dict[str, Iterator[int]] = {}

    def new(self, like: str) -> str:
        variable = identifier(re.sub(r"\$\d+$", "", like), self._taken)
        self._taken.add(variable)
        return variable

    def part(self) -> str:
        """A variable for part of an expression."""
        return self.new(f"t{next(self._numbers.setdefault('t', itertools.count()))}")

    def loop(self, symbol: Symbol) -> str:
        """The variable for a Var or RVar, which is declared on first need."""
        if symbol not in self.loops:
            variable = self.loops[symbol] = self.new(symbol.name)
            self.declarations.append(f"{variable} = hl.{symbol.kind}({quoted(symbol.name)})")
            self._labels.add(symbol.name)
        return self.loops[symbol]

    def label(self, name: str) -> str:
        """A name for a Param or a buffer. Halide would confuse it with a Var or another of them."""
        numbers = self._numbers.setdefault(f"label {name}", itertools.count(2))
        labels = itertools.chain([name], (f"{name}_{number}" for number in numbers))
        self._labels.add(label := next(one for one in labels if one not in self._labels))
        return label

    def reserve(self, names: Iterable[str]) -> None:
        """Keeps `label` from giving these."""
        self._labels.update(names)
