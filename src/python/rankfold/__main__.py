"""The `rankfold` command of the wheel, and `python -m rankfold`."""

import os
import signal
import sys

from . import _native

STANDARD_STREAMS = 3


def main() -> None:
    """Hands the process over to the command line, which ends it."""
    # The command handles Ctrl-C itself, and would call Python's handler too.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # An output must not get the number of a closed stdout, and with it all that is printed.
    while (spare := os.open(os.devnull, os.O_RDWR)) < STANDARD_STREAMS:
        os.set_inheritable(spare, True)
    os.close(spare)
    _native.run_command(sys.argv)


if __name__ == "__main__":
    sys.argv[0] = "rankfold"
    main()
