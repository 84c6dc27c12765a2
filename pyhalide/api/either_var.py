"""Halide's wrapper for the name of a loop. One is itself a Var or an RVar, for any directive."""

from __future__ import annotations

from pyhalide.api.variables import RDom, RVar, Var, loop_name


class VarOrRVar:
    """A Var, an RVar, or a name and which of the two it is."""

    __slots__ = ()

    def __new__(cls, loop: str | Var | RVar | RDom, is_rvar: bool | None = None) -> VarOrRVar:
        if is_rvar is None:
            if isinstance(loop, str):
                raise TypeError("VarOrRVar(name, is_rvar) must be told which of the two it is.")
            is_rvar = not isinstance(loop, Var)
        kind: type[VarOrRVar] = _OfRVar if is_rvar else _OfVar
        return super().__new__(kind)

    def __init__(self, loop: str | Var | RVar | RDom, is_rvar: bool | None = None) -> None:
        base: type[Var | RVar] = RVar if self.is_rvar else Var
        base.__init__(self, loop if isinstance(loop, str) else loop_name(loop))  # type: ignore[arg-type]

    def name(self) -> str:
        """What the loop is called."""
        return super().name()  # type: ignore[misc, no-any-return]

    @property
    def is_rvar(self) -> bool:
        """Whether it names a loop of a reduction domain."""
        return isinstance(self, RVar)

    @property
    def var(self) -> Var:
        """The Var that it is, or else a new one."""
        return Var(None if self.is_rvar else self.name())

    @property
    def rvar(self) -> RVar:
        """The RVar that it names, or else a new one."""
        return RVar(self.name() if self.is_rvar else None)


class _OfVar(VarOrRVar, Var):
    __slots__ = ()


class _OfRVar(VarOrRVar, RVar):
    __slots__ = ()
