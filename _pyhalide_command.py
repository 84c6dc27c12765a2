"""Starts the `pyhalide` command. It is outside the package, so that it runs before any import."""

import signal
import sys


def main() -> int:
    # Ctrl-C waits for the imports: in the midst of NumPy's, it can come out as an ImportError.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    from pyhalide.cli import main as command

    try:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return command.main()
    except KeyboardInterrupt:
        return command.report(command.interrupted(), sys.argv[1:])
