"""A proof in a file: its cells and the order in which they were decided, but none of the bounds."""

import dataclasses
import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from slc.errors import ProofError
from slc.proof.ellipsoid import Ellipsoid
from slc.proof.partition import FAILED, PROVED, Partition
from slc.proof.result import Proof
from slc.proof.subject import Subject
from slc.runs.archive import read_plain, read_tree, write_tree

CERTIFICATE = "proof.npz"
FORMAT = 1


def path_for(subject: Subject, proof: Proof) -> Path | None:
    """Another box or another plant gets a file of its own, so that no proof replaces another."""
    if subject.folder is None:
        return None
    if subject.own_plant and np.array_equal(proof.bounds, subject.box(None)):
        return subject.folder / CERTIFICATE
    digest = hashlib.sha256(np.array(proof.bounds).tobytes() + subject.model.fingerprint.encode())
    return subject.folder / f"proof_{digest.hexdigest()[:8]}.npz"


def write(path: Path, subject: Subject, proof: Proof) -> None:
    tree = proof.as_dict() | {"format": FORMAT, "model": subject.model.fingerprint}
    ellipsoid = proof.ellipsoid and dataclasses.asdict(proof.ellipsoid)
    tree |= {"ellipsoid": ellipsoid, "cells": proof.partition.arrays(), "certificate": None}
    write_tree(path, tree)


def why_void(header: dict[str, Any], subject: Subject) -> str | None:
    if header.get("format") != FORMAT:
        return "it was written by another version of slc"
    if header.get("controller") != subject.controller:
        return "the controller's weights have changed since it was made"
    if header.get("model") != subject.model.fingerprint:
        return "the plant's equations, parameters or bounds have changed since it was made"
    return None


def find(subject: Subject) -> Path:
    """The certificate in the run's folder that is about this subject, the start box's first."""
    paths = sorted(subject.folder.glob("proof*.npz")) if subject.folder else []
    if not paths:
        raise ProofError(
            f"{subject.folder or 'This controller'} has no certificate. `slc prove` makes one."
        )
    headers, starts = {path: read_plain(path) for path in paths}, np.array(subject.box(None))
    valid = [path for path in paths if not why_void(headers[path], subject)]
    return min(valid or paths[:1], key=lambda path: headers[path].get("bounds") != starts.tolist())


def read(path: Path, subject: Subject) -> Proof:
    """What the file claims, if it is about this subject. Its claims are not rechecked."""
    tree = read_tree(path)
    if reason := why_void(tree, subject):
        raise ProofError(f"{path} is void: {reason}.")
    try:
        low, high = subject.box(tree["bounds"])
        cells = tree["cells"]
        partition = Partition.outline(low, high, cells["axes"])
        (leaves,) = np.nonzero(cells["axes"] < 0)
        for status in (PROVED, FAILED):
            decided = cells["status"] == status
            partition.decide(leaves[decided], status, cells["round"][decided])
        return Proof(
            subject.model_for(low, high),
            subject.controller,
            partition,
            tree["ellipsoid"] and Ellipsoid(**tree["ellipsoid"]),
            tree["obstacle"],
            tree["counterexample"] and np.array(tree["counterexample"], float),
            tree["failure"],
            tree["seconds"],
            certificate=path,
        )
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise ProofError(f"{path} is damaged: {error}.") from error
