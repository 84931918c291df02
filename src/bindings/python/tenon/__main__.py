"""The `tenon` command."""

import ctypes
import os
import signal
import sys

from ._library import STOCK


def main() -> int:
    # Python's own handling of these would wait until the command had ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    words = [b"tenon", *map(os.fsencode, sys.argv[1:])]
    argv = (ctypes.c_char_p * (len(words) + 1))(*words)
    return int(ctypes.CDLL(STOCK).tenon_command_line(len(words), argv))


if __name__ == "__main__":
    sys.exit(main())
