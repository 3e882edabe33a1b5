"""mlac beside the best input sequences, a nonlinear MPC, and other libraries' SAC.

The first two need CasADi. The peers run in their own environment, as in `benchmarks.peers`.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import gymnasium as gym
import numpy as np

import slc
from benchmarks import plants
from benchmarks.fresh_plants import FRESH
from benchmarks.timing import command
from slc.backends import BACKENDS
from slc.experiments.worker import thread_limits
from slc.plants.source import PlantSource
from slc.training.homecoming import Course

EASY, HARD = plants.SEEN + plants.UNSEEN, (plants.far_quadrotor, plants.swing_up)
STARTS = 20


def trained(env, backend: str, seed: int = 0) -> slc.Agent:
    with tempfile.TemporaryDirectory() as out:
        return slc.run("mlac", backend, env, seed=seed, out=out, quiet=True).agent


def scored(env, backend: str, seed: int) -> tuple[float, float, np.ndarray]:
    """The cost, the share of 512 starts that come home, and for seed 0 the optima."""
    from benchmarks.optimum import Problem

    agent, plant = trained(env, backend, seed), PlantSource(env).make()
    home = [
        Course(agent.config.core, [plant], first, 0).trial(agent.policy).home for first in (0, 256)
    ]
    cost = -slc.evaluate(agent, episodes=100 if env == "Pendulum-v1" else STARTS).returns.mean()
    least = np.full(STARTS, np.inf)
    if seed == 0 and callable(env):
        problem = Problem(plant.model, plant.max_steps)
        least = np.array(
            [problem.least_cost(plant.start_state(i), [agent.act]) for i in range(STARTS)]
        )
    return cost, float(np.mean(home)), least


def optimum(options: argparse.Namespace) -> None:
    """The optimum of a start is the least that IPOPT finds from any first guess."""
    os.environ.update(thread_limits(1))
    with ProcessPoolExecutor(options.workers, get_context("spawn")) as pool:
        for env in (*EASY, "Pendulum-v1", *HARD, *FRESH):
            jobs = [[pool.submit(scored, env, b, seed) for seed in range(5)] for b in BACKENDS]
            results = [[job.result() for job in row] for row in jobs]
            least = np.min([row[0][2] for row in results], axis=0).mean() if callable(env) else 1.0
            for backend, row in zip(BACKENDS, results, strict=True):
                costs = " ".join(f"{cost / least:.4g}" for cost, *_ in row)
                homes = " ".join(f"{home:.1%}" for _, home, _ in row)
                name = getattr(env, "__name__", env)
                print(
                    f"| {name} | {backend} | optimum {least:.4g} | {costs} | {homes} |", flush=True
                )


def whole_run(env, backend: str) -> float:
    name = env if isinstance(env, str) else f"{env.__module__}:{env.__name__}"
    with tempfile.TemporaryDirectory() as out:
        return command(
            "train", "mlac", "--env", name, "--backend", backend, "--seed", 0, "--out", out
        )


def timing(_: argparse.Namespace) -> None:
    for env in (*EASY, "Pendulum-v1", plants.swing_up):
        times = ", ".join(f"{backend} {whole_run(env, backend):.1f} s" for backend in BACKENDS)
        print(getattr(env, "__name__", env), times, flush=True)
    print(f"Most memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3:.0f} MB")


def mpc(_: argparse.Namespace) -> None:
    from benchmarks.optimum import Mpc

    for env in HARD:
        plant = PlantSource(env).make()
        rivals = {"MPC": Mpc(plant.model, plant.lqr(), 50), "mlac": trained(env, "pytorch").act}
        for name, controller in rivals.items():
            costs, spent, steps, failed = [], 0.0, 0, 0
            for seed in range(10):
                getattr(controller, "reset", lambda: None)()
                obs, total, over = plant.reset(seed=seed)[0], 0.0, (False, False)
                while not any(over):
                    began, action = time.perf_counter(), controller(obs)
                    spent, steps = spent + time.perf_counter() - began, steps + 1
                    obs, reward, *over, _ = plant.step(action)
                    total -= reward
                costs, failed = [*costs, total], failed + over[0]
            result = f"cost {np.mean(costs):.4g}, {failed} failed"
            print(f"{env.__name__}, {name}: {result}, {1e6 * spent / steps:.0f} µs", flush=True)


class ForSac(gym.Wrapper):
    """What slc does by itself: sines and cosines, scaled costs, and a charge for failing."""

    def __init__(self, plant) -> None:
        super().__init__(plant)
        self.unit = (
            -slc.evaluate(lambda x: plant.equilibrium_action, plant, 20).returns.mean()
            / plant.max_steps
        )
        size = len(self.seen(plant.equilibrium))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (size,), np.float32)

    def seen(self, state):
        angles = state[list(self.env.angles)]
        return np.float32([*np.delete(state, self.env.angles), *np.sin(angles), *np.cos(angles)])

    def reset(self, **keywords):
        state, info = self.env.reset(**keywords)
        return self.seen(state), info

    def step(self, action):
        state, reward, failed, *rest = self.env.step(action)
        return self.seen(state), max(reward / self.unit, -10) - 100 * failed, failed, *rest


def sac_for(library: str, name: str, budget: str) -> None:
    """In the peers' environment."""
    began, make = time.perf_counter(), getattr(plants, name)
    wrapped = ForSac(make())
    model = __import__(library).SAC("MlpPolicy", wrapped, seed=0, learning_rate=1e-3)
    model.learn(10**8, callback=lambda *_: time.perf_counter() - began < float(budget))
    result = slc.evaluate(
        lambda x: model.predict(wrapped.seen(x), deterministic=True)[0], make, STARTS
    )
    print(f"{name}, {library}, {float(budget):.0f} s, {model.num_timesteps:,} steps: {result}")


def peers(options: argparse.Namespace) -> None:
    call = "import sys; from benchmarks.mlac import sac_for; sac_for(*sys.argv[1:])"
    for env in HARD:
        ours = whole_run(env, "pytorch")
        print(f"{env.__name__}, mlac, {ours:.1f} s", flush=True)
        line = [options.peer_python, "-c", call]
        rivals = [
            subprocess.Popen(
                [*line, library, env.__name__, str(10 * ours)], env=os.environ | thread_limits(1)
            )
            for library in ("stable_baselines3", "sbx")
        ]
        if any([rival.wait() for rival in rivals]):  # noqa: C419  (all must be waited for)
            sys.exit("A peer failed.")


if __name__ == "__main__":
    tables = {table.__name__: table for table in (optimum, timing, mpc, peers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(tables)}; by default all")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--peer-python", default=".venv-peers/bin/python")
    given = parser.parse_args()
    for table in given.tables or tables:
        tables[table](given)
