"""Notes which of the reference's fault checks a run reaches, though it passes them all."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from pyhalide import ir
from pyhalide.reference import expressions, scalars
from pyhalide.reference.copies import Copies
from pyhalide.reference.kernels import Launch
from pyhalide.reference.poison import Poison
from pyhalide.reference.races import Concurrent
from pyhalide.reference.shared import SharedStorage
from pyhalide.reference.storage import Storage


def _address(_, address):
    is_garbage = Poison in map(type, address)
    return "out_of_bounds: an address of garbage" if is_garbage else "out_of_bounds: an address"


def _clash(loop, cell, value, is_atomic):
    return f"race: an {'atomic ' * is_atomic}access in a {loop.kind} loop"


def _range(_, var, value):
    return var.type.is_index and var.high < var.type.max and "false_promise: a Var's range"


# Where each check is made, and its name given the arguments, if it applies to them.
_CHECKS = (
    (Storage, "check", _address),
    (Storage, "_lost", lambda _, kind, *__: f"{kind}: garbage is read"),
    (Storage, "write", lambda storage, *_: storage.folds and "fold: a slot is claimed"),
    (Storage, "free", lambda _: "lifetime: memory is freed"),
    (Concurrent, "clash", _clash),
    (scalars, "_exact", lambda node, _: not node.type.element.wraps and "overflow: arithmetic"),
    (scalars, "_overflow", lambda *_: "overflow: garbage is made"),
    (expressions, "_promise", lambda *_: "false_promise: unsafe_promise_clamped"),
    (expressions.Evaluator, "bind", _range),
    (Launch, "run", lambda launch: launch.kernel.has & ir.Has.BARRIER and "barrier: threads wait"),
    (Copies, "allow", lambda _, side, __: f"stale_copy: an access on the {side}"),
    (SharedStorage, "read", lambda *_: "uninitialized: shared memory is read"),
)


@contextmanager
def fault_checks_reached():
    reached = set()

    def noting(function, name_of):
        def noted(*args):
            if name := name_of(*args):
                reached.add(name)
            return function(*args)

        return noted

    with ExitStack() as stack:
        for owner, name, name_of in _CHECKS:
            stack.enter_context(patch.object(owner, name, noting(getattr(owner, name), name_of)))
        yield reached
