"""Pipelines go to other processes, and their results and errors come back."""

import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def send_to(where):
    command = [sys.executable, HERE / "sending.py", where]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert ended.returncode == 0, ended.stderr
    assert "is accessed at 64" in ended.stdout


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_multiprocessing(method):
    send_to(method)


def test_dask():
    command = [sys.executable, HERE.parent / "workers" / "cluster.py", "1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cluster:
        send_to(cluster.stdout.readline().decode().strip())
