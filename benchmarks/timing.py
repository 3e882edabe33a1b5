"""Seconds for a call, and for an `slc` command in a new process."""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def command(*arguments: object) -> float:
    line = [sys.executable, "-m", "slc", *map(str, arguments)]
    done = partial(subprocess.run, line, check=True, stdout=subprocess.DEVNULL)
    return seconds(done)
