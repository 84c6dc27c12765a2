"""What could hang or crash runs in a process of its own, which is stopped whatever happens."""

import os
import signal
import subprocess
import sys
import traceback
import warnings
from contextlib import contextmanager, suppress
from pathlib import Path

DEADLINE = 300  # seconds, which only a hang comes near
ROOT = Path(__file__).parents[2]


@contextmanager
def started(code):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", code]
    with subprocess.Popen(command, cwd=ROOT, text=True, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def output_of(process):
    """It must end well, and without a warning."""
    output, errors = process.communicate(timeout=DEADLINE)
    assert (process.returncode, errors) == (0, ""), errors
    return output


def python(code):
    with started(code) as process:
        return output_of(process)


def in_forks(work, count=1):
    """For each child: 0 if `work` returns, or else 1, or minus the signal that ended it."""
    children = []
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # of forking beside other threads
            for _ in range(count):
                children.append(os.fork() or _serve(work))
        return [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
    except BaseException:
        for child in children:
            with suppress(ChildProcessError):
                if not os.waitpid(child, os.WNOHANG)[0]:
                    os.kill(child, signal.SIGKILL)
        raise


def _serve(work):
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(DEADLINE)
        work()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
