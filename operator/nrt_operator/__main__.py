"""The entry point of `nrt` and `kubectl-nrt`. It deals with signals before the slow imports begin."""

import atexit
import gc
import os
import signal
import sys


def run() -> None:
    # As a container's first process, Python would ignore SIGTERM until an operator's loop takes it over.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(128 + signal.SIGTERM))
    if sys.argv[1:2] == ["reader"]:  # The chart runs it on every node, where click would add a third to its memory.
        from nrt_operator import reader

        reader.main(sys.argv[2:])
    try:
        from nrt_operator.cli.main import main
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    atexit.register(gc.freeze)  # Or Python would search all that was read from a large cluster for cycles as it exits.
    main(prog_name="nrt" if sys.argv[0].endswith("__main__.py") else None)


if __name__ == "__main__":
    run()
