"""Running a short job as a process of its own."""

import gc
import sys
from collections.abc import Callable
from typing import NoReturn


def exit_with(main: Callable[[], int]) -> NoReturn:
    """Run `main` with few garbage collections, and exit with its status."""
    gc.set_threshold(50_000)  # the libraries' imports make many objects, and hardly any garbage
    status = main()
    gc.freeze()  # spares Python's last collection, which is a tenth of a short job's time
    sys.exit(status)
