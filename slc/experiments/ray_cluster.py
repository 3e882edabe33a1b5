"""Carrying runs out on Ray. Each checkpoint comes back as it is written."""

import atexit
import importlib.util
import logging
import os
import shutil
import socket
import sys
import tempfile
import warnings
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from slc.errors import MissingPackageError, SettingsError, absent_gpu
from slc.experiments.file_sync import Mirror, Parcel, unpack, user_code
from slc.experiments.mailbox import Mailbox
from slc.experiments.plan import PlannedRun
from slc.experiments.pool import Outcomes
from slc.experiments.task import ATTEMPTS, carry_out, packed
from slc.experiments.worker import thread_limits
from slc.training.machine import available_cores

_installed: list[Parcel] = []
"""In a worker, the user's code that is already on its path."""


def on_ray(runs: Sequence[PlannedRun], address: str, count: int | None) -> Outcomes:
    """A run whose worker dies starts again from the last checkpoint that came back."""
    sources = user_code({run.dir.parent: run.variant for run in runs}.values())
    with _connected(address) as ray:
        _require_gpus(ray, runs, address)
        code, mail = ray.put(sources), Mailbox(ray)
        remote = ray.remote(num_cpus=1, max_retries=0, max_calls=0)(_in_worker)
        waiting, deaths = deque(runs), Counter[Path]()
        running: dict[Any, PlannedRun] = {}
        try:
            while waiting or running:
                # More than there are cores, so that a cluster that can grow sees the demand.
                limit = count or 2 * int(ray.cluster_resources().get("CPU", 0)) + 8
                while waiting and len(running) < limit:
                    run = waiting.popleft()
                    settings = run.variant.settings
                    start = (
                        settings.start_policy
                        and Mirror(settings.start_policy.expanduser()).changes()
                    )
                    on_gpu = settings.device != "cpu"
                    order = packed(run), Mirror(run.dir).changes(), start, on_gpu
                    task = remote.options(num_gpus=int(on_gpu))
                    running[task.remote(code, mail.queue, str(run.dir), *order)] = run
                ended, _ = ray.wait(list(running), timeout=0.2)
                if not mail.deliver():
                    # A parcel holds only changes, so each run goes back to what has arrived.
                    for reference in running:
                        ray.cancel(reference, force=True)
                    mail, ended = Mailbox(ray), []
                    waiting.extendleft(running.values())
                    running.clear()
                for reference in ended:
                    run = running.pop(reference)
                    try:
                        problem = ray.get(reference)
                    except ray.exceptions.RayError as error:
                        deaths[run.dir] += 1
                        if deaths[run.dir] < ATTEMPTS:
                            waiting.appendleft(run)
                            continue
                        problem = f"Its worker died {ATTEMPTS} times. Ray says: {error}"
                    yield run, problem
        finally:
            for reference in running:
                ray.cancel(reference, force=True)
            mail.close()


def _require_gpus(ray: Any, runs: Sequence[PlannedRun], address: str) -> None:
    """Ray would wait for one without end, which is right only for a cluster that can grow."""
    devices = {run.variant.settings.device for run in runs} - {"cpu"}
    if devices and not ray.cluster_resources().get("GPU"):
        if address == "local":
            raise absent_gpu(min(devices), "Ray", 0)
        warnings.warn("Ray has no GPU yet, so runs that need one wait for it.", stacklevel=1)


def _in_worker(
    code: Parcel,
    mail: Any,
    home: str,
    task: bytes,
    files: Parcel,
    start: Parcel | None,
    on_gpu: bool,
) -> str | None:
    os.environ.update(thread_limits(1))
    if code and code not in _installed:
        place = tempfile.mkdtemp(prefix="slc-code-")
        atexit.register(shutil.rmtree, place, ignore_errors=True)
        unpack(code, Path(place))
        sys.path.insert(0, place)
        _installed.append(code)
    with tempfile.TemporaryDirectory(prefix="slc-run-") as scratch:
        mirror = Mirror(Path(scratch, "run"))
        unpack(files, mirror.folder)
        mirror.changes()
        # Ray shows a task only the GPU that it was given.
        changes: dict[str, Any] = {"device": "gpu"} if on_gpu else {}
        if start:
            changes["start_policy"] = Path(scratch, "start")
            unpack(start, changes["start_policy"])

        def send(*_: Any) -> None:
            mail.put((home, mirror.changes()))

        problem = carry_out(task, mirror.folder, send, **changes)
        send()
    return problem and problem.replace(str(mirror.folder), home)


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    """Ray, connected. A connection that the user made is used as it is, and left open."""
    if importlib.util.find_spec("ray") is None:
        raise MissingPackageError("A sweep on Ray needs the package ray.", "ray")
    import ray

    with ExitStack() as stack:
        if not ray.is_initialized():
            options = stack.enter_context(_private_instance()) if address == "local" else {}
            stack.callback(ray.shutdown)
            try:
                _knock(address)
                ray.init(address, logging_level=logging.ERROR, **options)
            except (OSError, ValueError, RuntimeError, ImportError) as error:
                raise SettingsError(f"Cannot reach Ray at {address!r}: {error}") from error
        yield ray


def _knock(address: str) -> None:
    """Ray itself would try a wrong address for many minutes."""
    place = urlsplit(address if "://" in address else f"//{address}")
    if place.port is not None:
        socket.create_connection((place.hostname, place.port), timeout=10).close()


@contextmanager
def _private_instance() -> Iterator[dict[str, Any]]:
    """The options, and the surroundings, for an instance that talks only to this machine.

    Left alone, Ray finds its address by routing to a public one. And even with the dashboard and
    usage statistics off, it starts a process that asks the cloud providers' metadata services
    where it is. It has no option for the second.
    """
    from unittest.mock import patch

    environment = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with (
        patch.dict(os.environ, environment),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield {"include_dashboard": False, "num_cpus": available_cores()}
