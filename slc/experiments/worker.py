"""A worker process: takes runs on standard input, and answers on standard output.

The end of its input is the order to stop, so it also stops if the sweep's own process is killed.
"""

import os
import pickle
import queue
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import IO, Any

from slc.experiments.task import carry_out
from slc.plants.processes import GRACE_SECONDS


def thread_limits(threads: int) -> dict[str, str]:
    """The environment that holds NumPy and both frameworks to a worker's share of the machine."""
    pools = ("OMP", "MKL", "OPENBLAS")
    names = [*(f"{pool}_NUM_THREADS" for pool in pools), "TF_NUM_INTRAOP_THREADS"]
    return dict.fromkeys(names, str(threads)) | {
        "TF_NUM_INTEROP_THREADS": "1",
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    }


def serve() -> None:
    # A plant may print or read, so the pipes move out of its way.
    orders, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
    with suppress(KeyboardInterrupt, BrokenPipeError):
        threading.Thread(target=_listen, args=(orders, tasks), daemon=True).start()
        while task := tasks.get():
            pickle.dump(carry_out(*task), answers)
            answers.flush()
    sys.stdout.flush()
    os._exit(0)  # all is saved, and the frameworks take a second to unload


def _listen(orders: IO[bytes], tasks: "queue.SimpleQueue[Any]") -> None:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            tasks.put(pickle.load(orders))
    signal.raise_signal(signal.SIGINT)  # a run saves itself at this
    tasks.put(None)
    time.sleep(GRACE_SECONDS)
    os._exit(1)
