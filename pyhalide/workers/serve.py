"""The program that a Child runs. It starts as a script, so pyhalide is not yet imported."""

import os
import pickle
import resource
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from typing import Any


def serve(descriptor: int) -> None:
    _end_with_the_parent(descriptor)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.set_inheritable(descriptor, False)
    connection: Any = Connection(descriptor)
    sys.path[:] = connection.recv()
    while True:
        request = connection.recv_bytes()
        try:
            function, args = pickle.loads(request)
            reply = pickle.dumps((function(*args), None))
        except Exception as error:
            reply = pickle.dumps((None, (repr(error), traceback.format_exc())))
        connection.send_bytes(reply)


def _end_with_the_parent(descriptor: int) -> None:
    """Standard input closes when the parent goes, even by SIGKILL.

    A process waits for that, since a thread would not run while a hung call holds the GIL.
    """
    if not os.fork():
        os.close(descriptor)
        os.read(0, 1)
        os.killpg(0, signal.SIGKILL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
