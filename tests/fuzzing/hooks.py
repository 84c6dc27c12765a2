"""What the tests have each new Python run as it starts, by way of `sitecustomize`."""

import os
import sys
import time
from pathlib import Path


def in_children(function, *args):
    if sys.orig_argv[1].endswith("serve.py"):
        function(*args)


def plant(name, cache):
    from tests.random.planted import bugs, planting

    planting.plant(bugs.BUGS[name], cache)


def log_seeds(folder, stalling):
    """The first process to draw the seed `stalling` writes its id and its parent's, and stalls."""
    from pyhalide.fuzzing import trials

    real_draw, stalled = trials.draw, Path(folder, "stalled")

    def draw(plan, source):
        if isinstance(source, int):
            with Path(folder, "seeds").open("a") as log:
                print(source, file=log)
        if source == stalling and not stalled.exists():
            stalled.with_suffix(".draft").write_text(f"{os.getpid()} {os.getppid()}")
            stalled.with_suffix(".draft").rename(stalled)
            time.sleep(600)
        return real_draw(plan, source)

    trials.draw = draw


def abort_on(text):
    from pyhalide.fuzzing import trials

    real_check = trials.check

    def check(pipeline, *args, **keywords):
        if text in str(trials.Schedule.of(pipeline)):
            os.abort()
        return real_check(pipeline, *args, **keywords)

    trials.check = check


def keep_to_loopback():
    """Stops Dask before it listens on, or reaches for, any other address."""

    def audit(event, args):
        is_network = event in ("socket.bind", "socket.connect") and isinstance(args[1], tuple)
        if is_network and args[1][0] != "127.0.0.1":
            raise RuntimeError(f"{event} to {args[1]}")

    sys.addaudithook(audit)
