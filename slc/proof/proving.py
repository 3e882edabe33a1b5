"""`prove` and `verify`. Numba is loaded only when one of them runs."""

import dataclasses
import numbers
import signal
import time
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from slc.errors import Interrupted, ProofError, SettingsError, SlcError
from slc.proof import certificate
from slc.proof.counterexample import replay
from slc.proof.partition import FAILED, PROVED, Partition
from slc.proof.progress import Progress, shown
from slc.proof.result import Proof
from slc.proof.subject import Provable, Subject, subject_of
from slc.runs.archive import read_plain
from slc.training.interruption import StopRequest

_SETTLED = 1e-6
"""Once a start is known to fail, the search ends when no more than this share is undecided."""
_LQR_SECONDS = 3.0
_HOPELESS_SECONDS = 0.5
"""Spent on finding starts that fail, when nothing can be proved."""


def prove(
    controller: Provable,
    env: Any = None,
    bounds: Any = None,
    seconds: float = 60,
    *,
    share: float = 1.0,
    certificate: str | Path | None = None,
    quiet: bool = False,
    setpoint: Any = None,
    parameters: Mapping[str, float] | None = None,
) -> Proof:
    """Prove that from every start the sampled loop stays within its limits and reaches the goal.

    Ctrl-C ends the search, and what has been proved so far is returned.

    Args:
        controller: An agent with built-in networks, a run or its folder, or `plant.lqr()`.
        env: The plant, if not the controller's own.
        bounds: (low, high) of the box of starts. By default, the plant's start box.
        seconds: The time limit of the search.
        share: Stop as soon as this share of the box is proved.
        certificate: The file to write the proof to. By default, one in the agent's run folder.
        quiet: Show no progress.
        setpoint: For a plant with setpoints, the one to prove at. By default, its equilibrium's.
        parameters: Values for its uncertain parameters. By default, the nominal ones.
    """
    if not (isinstance(seconds, numbers.Real) and seconds > 0):
        raise SettingsError(f"seconds should be a positive number, but is {seconds!r}.")
    require_share(share)
    subject = subject_of(controller, env, setpoint=setpoint, parameters=parameters)
    box, path = subject.box(bounds), _destination(certificate)
    with StopRequest() as stop, shown(quiet) as show:
        proof = search(subject, box, float(seconds), share, show, stop.is_set)
        proof = keep(subject, proof, path)
    if stop.is_set() and stop.signal_number != signal.SIGINT:
        raise Interrupted(f"Stopped. {proof.summary}", stop.signal_number)
    return proof


def verify(
    controller: Provable,
    env: Any = None,
    *,
    certificate: str | Path | None = None,
    quiet: bool = False,
    setpoint: Any = None,
    parameters: Mapping[str, float] | None = None,
) -> Proof:
    """Recheck every claim of a certificate, without searching, on the loop as it is now.

    Raises a `ProofError` if the certificate is missing, void or wrong. The arguments are those
    of `prove`.
    """
    from slc.proof.checking import recheck

    subject = subject_of(controller, env, setpoint=setpoint, parameters=parameters)
    claimed = _stored(subject, certificate)
    with shown(quiet) as show:
        return _with_lqr(subject, recheck(claimed, subject.law, show))


def stored_proof(controller: Provable, env: Any = None) -> Proof | None:
    """The proof in an agent's run folder, if it is about this controller and plant as they are now.

    Its claims are not rechecked.
    """
    folder = getattr(controller, "folder", None)
    if folder is not None and not any(folder.glob("proof*.npz")):
        return None
    try:
        subject = subject_of(controller, env)
        return _with_lqr(subject, _stored(subject, None))
    except SlcError:
        return None


def require_share(share: Any) -> None:
    if not (isinstance(share, numbers.Real) and 0 < share <= 1):  # type: ignore[operator]
        raise SettingsError(
            f"share should be above 0 and at most 1, such as 0.99, but is {share!r}."
        )


def search(
    subject: Subject,
    box: tuple[np.ndarray, np.ndarray],
    seconds: float,
    share: float = 1.0,
    show: Progress = lambda _: None,
    stopped: Callable[[], bool] = lambda: False,
) -> Proof:
    from slc.proof import kernels, local
    from slc.proof.rounds import Prover
    from slc.proof.search import Search

    kernels.prepare()
    started, partition, model = time.monotonic(), Partition(*box), subject.model_for(*box)
    loop, ellipsoid, obstacle = local.find(model, subject.law, *box)
    deadline = started + (min(seconds, _HOPELESS_SECONDS) if obstacle else seconds)
    with Prover(loop, ellipsoid, partition) as prover:
        found = Search(prover)
        while not (found.exhausted or stopped()):
            found.advance(deadline - time.monotonic())
            show(partition)
            proved, failed = partition.share(PROVED), partition.share(FAILED)
            settled = failed > 0 and 1 - proved - failed < _SETTLED and share > 1 - failed
            if proved >= share or settled or time.monotonic() > deadline:
                break
    seconds = time.monotonic() - started
    start, failure = replay(model, subject.law, *found.suspects())
    proof = Proof(
        model,
        subject.controller,
        partition,
        ellipsoid,
        obstacle,
        start,
        failure,
        seconds,
        stopped(),
    )
    return _with_lqr(subject, proof)


def keep(subject: Subject, proof: Proof, path: Path | None = None) -> Proof:
    """Write the certificate. In a run's folder, a valid one that proves more is left as it is."""
    if path is not None:
        certificate.write(path, subject, proof)
        return dataclasses.replace(proof, certificate=path)
    path = certificate.path_for(subject, proof)
    if path is None or not path.parent.is_dir():
        return proof
    try:
        earlier = read_plain(path)
    except SlcError:
        earlier = {}
    if not certificate.why_void(earlier, subject) and earlier["share"] > proof.share:
        warnings.warn(f"{path} already proves more, so it was kept.", stacklevel=3)
        return proof
    try:
        return keep(subject, proof, path)
    except OSError as error:
        warnings.warn(f"The certificate could not be written: {error}", stacklevel=3)
        return proof


def _destination(given: str | Path | None) -> Path | None:
    """A bad path is refused before the search, and not after it."""
    if given is None:
        return None
    path = Path(given).expanduser()
    if path.suffix != ".npz" or path.is_dir():
        raise SettingsError(f"certificate should name a .npz file, but is {str(given)!r}.")
    if path.exists():
        try:
            ours = "controller" in (header := read_plain(path)) and "undecided" in header
        except SlcError:
            ours = False
        if not ours:
            raise ProofError(f"{path} exists and is no certificate. Choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _stored(subject: Subject, path: str | Path | None) -> Proof:
    return certificate.read(Path(path).expanduser() if path else certificate.find(subject), subject)


def _with_lqr(subject: Subject, proof: Proof) -> Proof:
    return dataclasses.replace(proof, prove_lqr=partial(_of_lqr, subject, proof.bounds))


def _of_lqr(subject: Subject, box: tuple[np.ndarray, np.ndarray]) -> Proof | None:
    if subject.lqr is None or len(subject.lqr.first_memory):
        return None
    lqr = Subject(subject.model, subject.lqr)
    return None if lqr.controller == subject.controller else search(lqr, box, _LQR_SECONDS)
