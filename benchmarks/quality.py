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
from benchmarks.fresh_plants import crane, geared_pendulum, two_links
from benchmarks.plants import SEEN, UNSEEN, OddUnits, dc_motor, far_quadrotor, swing_up
from slc.algos.networks import is_silent
from slc.backends import BACKENDS
from slc.experiments.worker import thread_limits
from slc.plants.source import PlantSource
from slc.training.homecoming import Course
from slc.training.machine import available_cores

PENDULUM, CARTPOLE = "Pendulum-v1", "slc/CartPoleCost-v1"
OSCILLATOR, COMPLICATED = "slc/Oscillator-v1", "slc/OscillatorComplicated-v1"
EPISODES = 100


def train(seed: int, algo: str, env, backend: str = "tf2", **settings) -> slc.Run:
    """Without the export, which would take as long as the training."""
    with tempfile.TemporaryDirectory() as out, mock.patch("slc.api.trainer.save_in_run"):
        return slc.run(algo, backend, env, seed=seed, out=out, quiet=True, **settings)


def brought_home(agent: slc.Agent, env) -> tuple[np.ndarray, np.ndarray]:
    """Which of the starts the agent brings to the goal, and which the LQR does."""
    plant = PlantSource(env).make()
    course = Course(agent.config.core, [plant], 0, 0, -1.0)
    return tuple(course.trial(act).home[:EPISODES] for act in (agent.policy, plant.lqr()))


def judged(seed: int, algo: str, env, check: bool = True, **settings) -> dict[str, float]:
    agent = train(seed, algo, env, **settings).agent
    played = slc.evaluate(agent, env, EPISODES)
    result = {"score": played.returns.mean(), "early": played.terminated.sum()}
    if env == PENDULUM:
        result["last angle"] = np.abs(np.arctan2(*played.last_obs.T[1::-1])).max()
    if agent.regulator is not None:
        ours, lqrs = brought_home(agent, env)
        result |= {"home": ours.sum(), "LQR's home": lqrs.sum(), "lost": (lqrs & ~ours).sum()}
        result["bare"] = is_silent(agent.weights)
    if check:
        result["stable"] = slc.check_stability(agent, env).stable
    return result


def steps_to(seed: int, algo: str, env: str, goal: float) -> float:
    """Steps to a return of `goal` with no early end, looking after each rollout."""
    reached = []

    def look(metrics: dict[str, float], agent: slc.Agent) -> bool:
        played = slc.evaluate(agent, env, EPISODES)
        if played.returns.mean() >= goal and not played.terminated.any():
            reached.append(metrics["TotalEnvInteracts"])
        return bool(reached)

    train(seed, algo, env, steps_per_epoch=1024, num_test_episodes=0, core=None, callback=look)
    return reached[0] if reached else np.inf


def in_odd_units(seed: int, algo: str, name: str) -> dict[str, float]:
    unit = (1e-4, 1e4)[seed % 2]
    result = judged(seed, algo, partial(OddUnits, name, seed, unit), check=False)
    return result | {"score": result["score"] / unit}


def row(title: str, results: list[dict[str, float]], unit: float = 1.0) -> None:
    columns = {key: np.array([result[key] for result in results]) for key in results[0]}
    scores, early = columns["score"] / unit, columns["early"]
    cells = [title, f"{np.median(scores):.4g}", ", ".join(f"{score:.4g}" for score in scores)]
    cells.append(f"early ends {early}" if early.any() else "no early end")
    for count in ("stable", "bare"):
        cells += (
            [f"{columns.pop(count).sum()} of {len(results)} {count}"] if count in columns else []
        )
    for name in columns.keys() - {"score", "early"}:
        cells.append(f"{name} {' '.join(f'{value:.3g}' for value in columns[name])}")
    print(f"| {' | '.join(cells)} |", flush=True)


Each = Callable[..., list]
"""each(function, *arguments, seeds=5, **keywords): the function's result for each seed."""


def pendulum(each: Each) -> None:
    for algo in ("latc", "lac", "sac", "ppo_phi", "ppo"):
        for backend in BACKENDS:
            row(f"{algo}, {backend}", each(judged, algo, PENDULUM, backend=backend))


def plain(each: Each) -> None:
    row("latc with core=None", each(judged, "latc", PENDULUM, core=None))


def cartpole(each: Each) -> None:
    for backend in BACKENDS:
        row(backend, each(judged, "latc", CARTPOLE, backend=backend, preset="cartpole"))
    row("20,000 steps", each(judged, "latc", CARTPOLE, preset="cartpole", steps=20_000))


def oscillators(each: Each) -> None:
    for backend in BACKENDS:
        row(backend, each(judged, "latc", OSCILLATOR, backend=backend, preset="oscillator"))
    for env in (OSCILLATOR, COMPLICATED):
        row(f"{env}, 50,000", each(judged, "latc", env, preset="oscillator", steps=50_000))


def reliability(each: Each) -> None:
    row("20 seeds", each(judged, "latc", PENDULUM, seeds=20))


def beside_the_lqr(each: Each, algo: str, plants, backends=BACKENDS, **settings) -> None:
    for backend in backends:
        for env in plants:
            baseline = slc.evaluate(PlantSource(env).make().lqr(), env, EPISODES)
            title = f"{algo}, {backend}, {getattr(env, '__name__', env)} / its LQR's ({baseline})"
            results = each(judged, algo, env, backend=backend, **settings)
            row(title, results, baseline.returns.mean())


def lqr(each: Each) -> None:
    beside_the_lqr(each, "latc", (*SEEN, *UNSEEN, CARTPOLE, dc_motor))


def far(each: Each) -> None:
    beside_the_lqr(each, "latc", (far_quadrotor, swing_up), steps=30_000, check=False)


def fresh(each: Each) -> None:
    plants = two_links, crane, geared_pendulum
    beside_the_lqr(each, "latc", plants, ["tf2"], steps=30_000, check=False)


def others(each: Each) -> None:
    for backend in BACKENDS:
        for algo in ("lac", "sac", "ppo", "ppo_phi"):
            beside_the_lqr(each, algo, SEEN + UNSEEN, [backend], check=False)


def units(each: Each) -> None:
    for algo in ("latc", "ppo"):
        for name in (PENDULUM, CARTPOLE):
            row(f"{algo}, {name}", each(judged, algo, name, check=False, core=None))
            row("in odd units", each(in_odd_units, algo, name))


def prior(each: Each) -> None:
    for env, goal in ((PENDULUM, -200), (CARTPOLE, -40)):
        for algo in ("ppo_phi", "ppo"):
            steps = each(steps_to, algo, env, goal, seeds=10)
            print(f"| {algo} to {goal} on {env} | {np.median(steps):,.0f} | {steps} |", flush=True)


def mujoco(each: Each) -> None:
    for algo in ("latc", "sac"):
        row(algo, each(judged, algo, "InvertedPendulum-v5", check=False, opt_type="maximize"))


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
    every = (pendulum, reliability, plain, lqr, cartpole, far, fresh, others)
    every += (oscillators, units, prior, mujoco)
    tables = {table.__name__: table for table in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(tables)}; by default all")
    parser.add_argument("--workers", type=int, default=available_cores())
    options = parser.parse_args()
    names = options.tables or tables
    measure([tables[name] for name in names], options.workers)


if __name__ == "__main__":
    main()
