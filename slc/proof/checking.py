"""Rechecking a stored proof. Nothing in it is trusted but as a hint of what to check."""

import dataclasses

import numpy as np

from slc.algos.controller import ControlLaw
from slc.errors import ProofError
from slc.proof import local
from slc.proof.counterexample import replay
from slc.proof.loop import Loop
from slc.proof.partition import UNDECIDED
from slc.proof.progress import Progress
from slc.proof.result import Proof
from slc.proof.rounds import Prover


def recheck(claimed: Proof, law: ControlLaw, show: Progress) -> Proof:
    """The same proof with every bound worked out again, round by round."""
    model, stored, wrong = claimed.model, claimed.ellipsoid, f"{claimed.certificate} does not hold:"
    if stored is None:
        loop, ellipsoid = Loop(model, law, np.diag(model.scale)), None
    else:
        n, turns = len(model.states), stored.turns
        shaped = stored.frame.shape == (n, n) and turns.shape[1:] == (n,) and len(turns)
        if not (
            shaped
            and np.isfinite(stored.frame).all()
            and np.linalg.det(stored.frame / model.scale[:, None])
        ):
            raise ProofError(f"{wrong} its ellipsoid is malformed.")
        if (turns != np.rint(turns)).any() or np.delete(turns, model.angles, axis=1).any():
            raise ProofError(f"{wrong} its ellipsoid is not at the goal.")
        loop = Loop(model, law, stored.frame)
        ellipsoid = local.check(loop, float(stored.radius), turns)
        if ellipsoid is None:
            raise ProofError(f"{wrong} the loop does not contract on its ellipsoid.")

    cells = claimed.partition.cells
    (leaves,) = np.nonzero((cells["child"] == 0) & (cells["status"] != UNDECIDED))
    leaves = leaves[np.argsort(cells["round"][leaves], kind="stable")].astype(np.int32)
    partition = claimed.partition.blank()
    with Prover(loop, ellipsoid, partition) as prover:
        for group in np.split(leaves, np.flatnonzero(np.diff(cells["round"][leaves])) + 1):
            missed = group[~prover.attempt(group, cells["status"][group])["shown"]]
            if len(missed):
                low, high = (corner[0].tolist() for corner in partition.boxes(missed[:1]))
                raise ProofError(f"{wrong} its claim about the cell from {low} to {high} fails.")
            show(partition)
    starts = [] if claimed.counterexample is None else [claimed.counterexample]
    start, failure = replay(model, law, np.array(starts), min(4 * prover.course.patience, 2000))
    return dataclasses.replace(
        claimed, partition=partition, ellipsoid=ellipsoid, counterexample=start, failure=failure
    )
