"""The value of an expression by itself."""

from __future__ import annotations

from typing import Any

from pyhalide.api.context import default_name
from pyhalide.api.expr import Operand, number_of
from pyhalide.api.func import Func
from pyhalide.api.references import components_of


def evaluate(expr: Any) -> Any:
    """Runs an Expr that has no free Vars, for its Python number. A Tuple gives a tuple of them."""
    components = components_of(expr)
    are_exprs = (isinstance(one, Operand) or number_of(one) is not None for one in components)
    if not (components and all(are_exprs)):
        raise ValueError(f"Expected an Expr or tuple-of-Expr, not {expr!r}.")
    func = Func(default_name("evaluate_func_"))
    func[()] = components
    results = func.realize()
    return tuple(result[()] for result in results) if len(components) > 1 else results[()]


def evaluate_may_gpu(expr: Any) -> Any:
    """The same as `evaluate`."""
    return evaluate(expr)
