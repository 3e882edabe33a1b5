"""Proved regions: python -m benchmarks.proofs [short long plants pendulum headline million]

The six published benchmarks are those of CT-BaB (Shi et al., L4DC 2026). Q and R are ours.
"""

import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import slc
from benchmarks import plants
from benchmarks.timing import seconds
from slc.algos.networks import is_silent
from slc.proof.partition import PROVED
from tests.proof.loops import failures, starts_in

DT = 0.05
GRID = 20


def euler(rates, box, action_bounds, Q, R, **more):
    """As published: explicit Euler, with the box as both the starts and the limits."""
    box = np.array(box, float)
    return slc.Plant(
        lambda x, u: x + DT * np.array(rates(x, u)),
        discrete=True,
        dt=DT,
        action_bounds=action_bounds,
        start_bounds=(-box, box),
        limits=(-box, box),
        Q=Q,
        R=R,
        **more,
    )


def pendulum(torque=6.0):
    def rates(x, u):
        return [x[1], 19.62 * np.sin(x[0]) + (u[0] - 0.1 * x[1]) / 0.0375]

    return euler(rates, [12, 12], (-torque, torque), Q=[1, 1], R=[4])


def path(steering=0.84):
    def rates(x, u):
        return [2 * np.sin(x[1]), 2 * u[0] - np.cos(x[1]) / (5 - np.sin(x[1]))]

    return euler(rates, [3, 3], (-steering, steering), Q=[1, 0.2], R=[1])


def cartpole():
    def rates(x, u):
        sin, cos, spin = np.sin(x[2]), np.cos(x[2]), x[3] ** 2
        mass = 1 + 0.1 * sin**2
        return [
            x[1],
            (u[0] + 0.1 * sin * (spin - 9.8 * cos)) / mass,
            x[3],
            (-u[0] * cos - 0.1 * spin * sin * cos + 1.1 * 9.8 * sin) / mass,
        ]

    return euler(rates, [1, 1, 1, 1], (-30, 30), Q=[0.1, 0.1, 1, 0.3], R=[0.003])


def pvtol():
    def rates(x, u):
        sin, cos, (v, w, spin) = np.sin(x[2]), np.cos(x[2]), x[3:]
        return [
            v * cos - w * sin,
            v * sin + w * cos,
            spin,
            w * spin - 9.8 * sin,
            -v * spin - 9.8 * cos + (u[0] + u[1]) / 4,
            0.25 * (u[0] - u[1]) / 0.0475,
        ]

    box = np.array([0.75, 0.75, np.pi, 4, 4, 3])
    return euler(
        rates, box, ([0, 0], [39.2, 39.2]), Q=[1, 1, 1e-3, 0.015, 0.01, 0.5], R=[3e-3, 3e-3]
    )


SHORT = {
    "pendulum, |u| <= 6": (pendulum, 505.4),
    "pendulum, |u| <= 0.75": (partial(pendulum, 0.75), 457.9),
    "path, |u| <= 0.84": (path, 20.8),
    "path, |u| <= 0.5": (partial(path, 0.5), 14.0),
}
LONG = {"cart-pole": (cartpole, 1.35), "PVTOL": (pvtol, 46.95)}
"""Each with CT-BaB's volume."""
GENTLE = {"gentleness": 1e-3, "hidden_sizes": {"actor": (32, 32)}}
"""For the two long ones. The default correction is too rough to bound there."""


def volume_on_grid(proof):
    """The box's volume times the share of a grid, from face to face, that lies in proved cells."""
    (low, high), total = proof.bounds, 0
    grids, leaves = np.linspace(low, high, GRID).T, proof.partition.leaves(PROVED)
    for part in np.array_split(leaves, 1 + len(leaves) // 200_000):
        counts = [
            grid.searchsorted(b, "right") - np.where(a == grid[0], 0, grid.searchsorted(a, "right"))
            for grid, a, b in zip(grids, *(c.T for c in proof.partition.boxes(part)), strict=True)
        ]
        total += np.prod(counts, axis=0).sum()
    return np.prod(high - low) * total / GRID ** len(low)


def timed(work):
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    return result, f"{time.perf_counter() - wall:.1f} s ({time.process_time() - cpu:.1f} CPU)"


def trained_and_proved(name, env, limit, algo="mlac"):
    settings = {"seed": 0, "quiet": True} | (GENTLE if name in LONG else {})
    with tempfile.TemporaryDirectory() as folder:
        run, training = timed(lambda: slc.run(algo, env=env, out=folder, **settings))
        proof, proving = timed(lambda: slc.prove(run.agent, seconds=limit, quiet=True))
    kind = "bare LQR" if is_silent(run.agent.weights) else "learned"
    print(f"{name}, {algo} ({kind}): trained in {training}, proof in {proving}. {proof.summary}")
    return run.agent, proof


def published(benchmarks, limit):
    for name, (make, theirs) in benchmarks.items():
        _, proof = trained_and_proved(name, make, limit)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(
            f"    volume {proof.volume:.4g}, on the grid {volume_on_grid(proof):.4g}, CT-BaB "
            f"{theirs}; {proof.partition.count:,} cells, {peak:.2f} GB at the peak so far"
        )


def own_plants():
    for make in (*plants.SEEN, *plants.UNSEEN):
        trained_and_proved(make.__name__, make, 60)


def swing_up():
    for algo in ("mlac", "latc"):
        trained_and_proved("Pendulum-v1", "Pendulum-v1", 10, algo)


def headline():
    """A new process each time. The first has an empty cache, as after installing."""
    code = (
        "import sys, slc; from examples.my_plant import ball_on_beam as plant; "
        "assert slc.run('mlac', env=plant, until='proved', out=sys.argv[1], quiet=True).proved"
    )
    with tempfile.TemporaryDirectory() as folder:
        for attempt, name in enumerate(["first use", "later", "later"]):
            line = [sys.executable, "-c", code, f"{folder}/{attempt}"]
            if not attempt:
                for cached in Path(slc.__file__).parent.glob("proof/__pycache__/kernels*.nb?"):
                    cached.unlink()
            print(
                f"ball and beam, {name}: {seconds(partial(subprocess.run, line, check=True)):.1f} s"
            )


def million():
    """Starts from proved cells, half of their coordinates on a face, on the plant's simulation."""
    cases = {name: make for name, (make, _) in (SHORT | LONG).items()}
    cases |= {"Pendulum-v1": "Pendulum-v1", "ball and beam": plants.ball_on_beam}
    for name, env in cases.items():
        agent, proof = trained_and_proved(name, env, 3)
        batches = np.split(starts_in(proof, 125_000), 50)
        lost = sum(failures(proof.model, agent.law, starts, near=1e-3) for starts in batches)
        print(f"    {lost} of 125,000 starts failed or did not arrive")


PARTS = {
    "short": partial(published, SHORT, 10),
    "long": partial(published, LONG, 300),
    "plants": own_plants,
    "pendulum": swing_up,
    "headline": headline,
    "million": million,
}

if __name__ == "__main__":
    slc.prove(path().lqr(), seconds=0.1, quiet=True)  # compiled before any timing
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
