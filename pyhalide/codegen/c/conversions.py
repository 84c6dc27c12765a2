"""Puts a vector of integers in another type, in the cheapest way."""

from __future__ import annotations

from pyhalide import ir
from pyhalide.codegen.c.ranges import never_wraps
from pyhalide.ir import Expr, Type


def is_flexible(form: Expr) -> bool:
    """Whether it costs the same in any type."""
    return isinstance(form, ir.Broadcast | ir.Ramp)


def in_type(form: Expr, type_: Type) -> Expr:
    """The low bits of an integer, in the lane type of `type_`."""
    element, lanes = type_.element, form.type.lanes
    if form.type.element is element:
        return form
    if isinstance(form, ir.Const):
        return ir.const(element, form.value)
    if isinstance(form, ir.Broadcast):
        return ir.Broadcast(in_type(form.value, element), lanes)
    if isinstance(form, ir.Ramp) and (element.bits <= form.type.bits or never_wraps(form)):
        return ir.Ramp(in_type(form.base, element), in_type(form.stride, element), lanes)
    if isinstance(form, ir.Cast) and _is_free_to_widen(form):
        return in_type(form.value, element)
    is_one_step = isinstance(form, ir.Add | ir.Sub | ir.Mul) and element.bits > form.type.bits
    if is_one_step and never_wraps(form) and all(map(_is_free_to_widen, form.children)):
        wide: Expr = form.with_children([in_type(child, element) for child in form.children])
        return wide
    return ir.Cast(element.with_lanes(lanes), form)


def _is_free_to_widen(form: Expr) -> bool:
    """A load can widen as it reads, whereas a register must first be cut in two."""
    if isinstance(form, ir.Cast) and never_wraps(form):
        form = form.value
    return isinstance(form, ir.Load | ir.Broadcast) and not form.type.is_bool
