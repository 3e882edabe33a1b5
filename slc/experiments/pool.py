"""Carrying runs out on this machine, in workers that each take one run after another.

The workers are new interpreters rather than multiprocessing's: those would run the user's script
again, and one death would break the whole pool.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import Any

from slc.experiments.plan import PlannedRun
from slc.experiments.task import ATTEMPTS, packed
from slc.experiments.worker import thread_limits
from slc.plants.processes import GRACE_SECONDS, kill_family
from slc.training.machine import available_cores, free_memory

Outcomes = Generator[tuple[PlannedRun, str | None], None, None]
"""Each run as it ends, with what went wrong, if anything did."""
_WORKER_BYTES = 10**9
_DIED = object()


class _Worker:
    def __init__(self, threads: int, answers: "queue.SimpleQueue[tuple[_Worker, Any]]") -> None:
        search_path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", "from slc.experiments.worker import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | thread_limits(threads) | {"PYTHONPATH": search_path},
            start_new_session=True,  # Ctrl-C reaches it once, through us
        )
        assert self.process.stdin is not None
        self.orders = self.process.stdin
        threading.Thread(target=self._relay, args=(answers,), daemon=True).start()

    def _relay(self, answers: "queue.SimpleQueue[tuple[_Worker, Any]]") -> None:
        assert self.process.stdout is not None
        with self.process.stdout as pipe, suppress(EOFError, pickle.UnpicklingError):
            while True:
                answers.put((self, pickle.load(pipe)))
        answers.put((self, _DIED))

    def give(self, run: PlannedRun) -> None:
        with suppress(BrokenPipeError):  # its death is on its way to the queue
            pickle.dump((packed(run), run.dir), self.orders)
            self.orders.flush()

    def dismiss(self) -> None:
        with suppress(BrokenPipeError):
            self.orders.close()

    def end(self) -> int:
        """Kill it and any process that its plant started. Returns its exit status."""
        self.dismiss()
        kill_family(self.process.pid)
        self.process.kill()
        return self.process.wait()


def on_pool(runs: Sequence[PlannedRun], count: int | None) -> Outcomes:
    """A run whose worker dies goes to a new worker, which resumes it."""
    cores = available_cores()
    count = count or max(min(cores, free_memory() // _WORKER_BYTES), 1)
    count = min(count, len(runs))
    answers: queue.SimpleQueue[tuple[_Worker, Any]] = queue.SimpleQueue()
    waiting, deaths = deque(runs), Counter[Any]()
    workers: dict[_Worker, PlannedRun | None] = {}
    try:
        while waiting or any(workers.values()):
            while waiting and len(workers) < count:
                workers[_Worker(max(cores // count, 1), answers)] = None
            for worker in [worker for worker, run in workers.items() if run is None][
                : len(waiting)
            ]:
                workers[worker] = given = waiting.popleft()
                worker.give(given)
            worker, answer = answers.get()
            run, workers[worker] = workers[worker], None
            if answer is _DIED:
                status = worker.end()
                del workers[worker]
                answer = f"Its worker died {ATTEMPTS} times, last with exit status {status}."
                if run is not None:
                    deaths[run.dir] += 1
                    if deaths[run.dir] < ATTEMPTS:
                        waiting.appendleft(run)
                        continue
            if run is not None:
                yield run, answer
    finally:
        _close(list(workers))


def _close(workers: list[_Worker]) -> None:
    """Let each save its run. A second Ctrl-C ends the wait."""
    try:
        deadline = time.monotonic() + GRACE_SECONDS
        for worker in workers:
            worker.dismiss()
        for worker in workers:
            with suppress(subprocess.TimeoutExpired):
                worker.process.wait(max(deadline - time.monotonic(), 0))
    finally:
        for worker in workers:
            worker.end()
