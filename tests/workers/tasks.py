"""What the tests run in other processes."""

import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from pyhalide.workers import Crashed


def hang_with_a_helper(path):
    """Writes the ids of this process and of one that it starts, and then holds the GIL."""
    helper = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"])
    Path(f"{path}.draft").write_text(f"{os.getpid()} {helper.pid}")
    os.rename(f"{path}.draft", path)
    sum(range(10**12))


def die_and_leave_a_fork():
    if os.fork():
        os._exit(7)
    time.sleep(600)


def call(child, function, *args):
    try:
        return child.call(function, *args, seconds=600)
    except Crashed as crash:
        return str(crash)


def eventually(condition):
    for _ in range(6000):
        if found := condition():
            return found
        time.sleep(0.02)
    raise TimeoutError


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_for_the_end_of(path):
    assert eventually(lambda: all(is_gone(int(pid)) for pid in path.read_text().split()))
