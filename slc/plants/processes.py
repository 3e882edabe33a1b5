"""Ending a worker process together with any simulator that its plant has started."""

import atexit
import multiprocessing
import os
import signal
import threading
import time
from contextlib import suppress

import psutil

GRACE_SECONDS = 10
"""How long a worker may take to finish and leave."""


def kill_family(pid: int) -> None:
    """Kill what a worker has started. It must lead its own process group, where there are any."""
    if hasattr(os, "killpg"):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
        return
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            child.kill()


def lead_family() -> None:
    """Leave stopping to the parent, which saves first. Should it be killed, end all the same."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)  # SIG_IGN would be inherited by a simulator
    if hasattr(os, "setsid"):
        os.setsid()
        atexit.register(os.killpg, os.getpid(), signal.SIGTERM)
    threading.Thread(target=_follow_parent, daemon=True).start()


def _follow_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        time.sleep(GRACE_SECONDS)
        kill_family(os.getpid())
        os._exit(1)
