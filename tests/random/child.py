"""Runs functions in another process, which is free to crash or hang."""

import multiprocessing
import os


class Crashed(Exception):
    """The child died, or took too long and was stopped."""


class Child:
    """A process that serves one call after another, and is replaced if it dies.

    `setup` is a function and its arguments, which each new process calls first.
    """

    def __init__(self, seconds=60, setup=None):
        self._seconds, self._setup = seconds, setup
        self._process = self._pipe = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop()

    def call(self, function, *args):
        if self._process is None:
            context = multiprocessing.get_context("spawn")  # OpenMP does not survive a fork
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
            self._process.start()
            theirs.close()
            if self._setup:
                try:
                    self.call(*self._setup)
                except Crashed as crash:  # which is no failure of `function`
                    raise RuntimeError(f"The child could not be set up: {crash}") from None
        self._pipe.send((function, args))
        if not self._pipe.poll(self._seconds):
            self._stop()
            raise Crashed(f"no answer in {self._seconds} seconds")
        try:
            return self._pipe.recv()
        except EOFError:
            raise Crashed(f"exit status {self._stop()}") from None

    def _stop(self):
        process, self._process = self._process, None
        if process is None:
            return None
        self._pipe.close()
        process.join(1)
        process.kill()
        process.join()
        return process.exitcode


def _serve(pipe):
    with open(os.devnull, "w") as nowhere:  # Halide warns at length
        os.dup2(nowhere.fileno(), 1)
    while True:
        try:
            function, args = pipe.recv()
        except (EOFError, KeyboardInterrupt):
            return
        pipe.send(function(*args))
