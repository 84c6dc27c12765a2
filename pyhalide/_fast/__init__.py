"""The compiled parts: the runtime, and the vm's loop and kernels."""

import importlib
import importlib.util
import os


def _load_runtime() -> None:
    """Loads OpenMP so that its idle threads sleep, unless the user has chosen otherwise.

    When they spin on a busy machine, each parallel loop costs milliseconds. OpenMP reads its
    settings once, as it is loaded, so the variable need not outlast the import.
    """
    name = f"{__name__}.runtime"
    if importlib.util.find_spec(name) is None:
        raise ImportError(
            f"The extensions of pyhalide are not built in {os.path.dirname(__file__)}. Run "
            "`make build`, or `pip install -e .`, in the root of that checkout."
        )
    is_chosen = "OMP_WAIT_POLICY" in os.environ
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    try:
        importlib.import_module(name)
    finally:
        if not is_chosen:
            os.environ.pop("OMP_WAIT_POLICY", None)


_load_runtime()
