"""How good the controllers are: the deterministic policy on reset seeds 0-99, over training seeds.

Runs share the cores, one each. Every table is printed as Markdown.
"""

import argparse
import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest import mock

import numpy as np

import slc
from benchmarks.plants import CARTPOLE_CHECK_STEPS, SEEN, UNSEEN, OddUnits
from examples.paper_study import upright_fraction
from slc.backends import BACKENDS
from slc.experiments.worker import thread_limits
from slc.training.machine import available_cores

PENDULUM, CARTPOLE = "Pendulum-v1", "slc/CartPoleCost-v1"
OSCILLATOR, COMPLICATED = "slc/Oscillator-v1", "slc/OscillatorComplicated-v1"
EPISODES = 100


def train(seed: int, algo: str, env, backend: str = "tf2", **settings) -> slc.Run:
    """Without the export, which would take as long as the training."""
    with tempfile.TemporaryDirectory() as out, mock.patch("slc.api.trainer.save_in_run"):
        return slc.run(algo, backend, env, seed=seed, out=out, quiet=True, **settings)


def judged(seed: int, algo: str, env, **settings) -> dict[str, float]:
    agent = train(seed, algo, env, **settings).agent
    played = slc.evaluate(agent, env, EPISODES)
    result = {"score": played.returns.mean(), "early": played.terminated.sum()}
    if env == PENDULUM:
        result["upright"] = upright_fraction(agent, EPISODES)
    if env in (PENDULUM, CARTPOLE, *SEEN, *UNSEEN):
        steps = CARTPOLE_CHECK_STEPS if env == CARTPOLE else None
        result["stable"] = slc.check_stability(agent, env, steps=steps).stable
    return result


def steps_to(seed: int, algo: str, env: str, goal: float) -> float:
    """Steps to a return of `goal` with no early end, looking after each rollout."""
    reached = []

    def look(metrics: dict[str, float], agent: slc.Agent) -> bool:
        played = slc.evaluate(agent, env, EPISODES)
        if played.returns.mean() >= goal and not played.terminated.any():
            reached.append(metrics["TotalEnvInteracts"])
        return bool(reached)

    train(seed, algo, env, steps_per_epoch=1024, num_test_episodes=0, callback=look)
    return reached[0] if reached else np.inf


def in_odd_units(seed: int, algo: str, name: str) -> dict[str, float]:
    unit = (1e-4, 1e4)[seed % 2]
    result = judged(seed, algo, partial(OddUnits, name, seed, unit))
    return result | {"score": result["score"] / unit}


def row(title: str, results: list[dict[str, float]], unit: float = 1.0) -> None:
    columns = {key: np.array([result[key] for result in results]) for key in results[0]}
    scores, early = columns["score"] / unit, columns["early"]
    cells = [title, f"{np.median(scores):.4g}", ", ".join(f"{score:.4g}" for score in scores)]
    cells.append(f"early ends {early}" if early.any() else "no early end")
    if "stable" in columns:
        cells.append(f"{columns['stable'].sum()} of {len(results)} stable")
    if "upright" in columns:
        cells.append(f"upright {np.round(100 * columns['upright']).astype(int)} %")
    print(f"| {' | '.join(cells)} |", flush=True)


Each = Callable[..., list]
"""each(function, *arguments, seeds=5, **keywords): the function's result for each seed."""


def pendulum(each: Each) -> None:
    for algo in ("latc", "lac", "sac", "ppo_phi", "ppo"):
        for backend in BACKENDS:
            row(f"{algo}, {backend}", each(judged, algo, PENDULUM, backend=backend))


def bundled(each: Each) -> None:
    for backend in BACKENDS:
        for env, preset in ((CARTPOLE, "cartpole"), (OSCILLATOR, "oscillator")):
            row(f"{env}, {backend}", each(judged, "latc", env, backend=backend, preset=preset))


def longer(each: Each) -> None:
    row(f"{CARTPOLE}, 20,000", each(judged, "latc", CARTPOLE, preset="cartpole", steps=20_000))
    for env in (OSCILLATOR, COMPLICATED):
        row(f"{env}, 50,000", each(judged, "latc", env, preset="oscillator", steps=50_000))


def reliability(each: Each) -> None:
    row("20 seeds", each(judged, "latc", PENDULUM, seeds=20))
    row("100,000 steps", each(judged, "latc", PENDULUM, steps=100_000))


def lqr(each: Each) -> None:
    for make in SEEN + UNSEEN:
        baseline = slc.evaluate(make().lqr(), make, EPISODES)
        title = f"{make.__name__} / its LQR's ({baseline})"
        row(title, each(judged, "latc", make), baseline.returns.mean())


def units(each: Each) -> None:
    for algo in ("latc", "ppo"):
        for name in (PENDULUM, CARTPOLE):
            row(f"{algo}, {name}", each(judged, algo, name))
            row("in odd units", each(in_odd_units, algo, name))


def prior(each: Each) -> None:
    for env, goal in ((PENDULUM, -200), (CARTPOLE, -40)):
        for algo in ("ppo_phi", "ppo"):
            steps = each(steps_to, algo, env, goal, seeds=10)
            print(f"| {algo} to {goal} on {env} | {np.median(steps):,.0f} | {steps} |", flush=True)


def mujoco(each: Each) -> None:
    for algo in ("latc", "sac"):
        row(algo, each(judged, algo, "InvertedPendulum-v5", opt_type="maximize"))


def measure(tables: Iterable[Callable[[Each], None]], workers: int) -> None:
    spawn = multiprocessing.get_context("spawn")
    os.environ.update(thread_limits(1))
    with ProcessPoolExecutor(workers, spawn) as pool:

        def each(function, *arguments, seeds=5, **keywords) -> list:
            jobs = [pool.submit(function, seed, *arguments, **keywords) for seed in range(seeds)]
            return [job.result() for job in jobs]

        for table in tables:
            print(f"\n{table.__name__}\n")
            table(each)


def main() -> None:
    every = (pendulum, bundled, longer, reliability, lqr, units, prior, mujoco)
    tables = {table.__name__: table for table in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(tables)}; by default all")
    names = parser.parse_args().tables or tables
    measure([tables[name] for name in names], available_cores())


if __name__ == "__main__":
    main()
