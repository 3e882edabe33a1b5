"""The default check beside its plant's own steps, and the default report beside its training."""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np

import slc
from benchmarks.timing import command, seconds
from slc.analysis.bench import bench_for
from slc.analysis.criteria import Criteria
from slc.training.episodes import Start

PLANTS = {"Pendulum-v1": [], "slc/CartPoleCost-v1": ["--preset", "cartpole"]}


def bare_steps(agent: slc.Agent, episodes: int) -> Callable[[], None]:
    """The plant alone, replaying the actions of as many episodes as the check plays."""
    with bench_for(agent, None, episodes, Criteria()) as bench:
        played = bench.play([Start(seed) for seed in range(episodes)], bench.steps, bench.steps)
        actions = played.record.sample[..., bench.target.actions].swapaxes(0, 1)
    plant = gym.make(agent.config.env, max_episode_steps=bench.steps, disable_env_checker=True)

    def replay() -> None:
        for seed, length in enumerate(played.record.lengths):
            plant.reset(seed=seed)
            for action in actions[seed, :length]:
                plant.step(action)

    return replay


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="pytorch", help="The backend that trains.")
    parser.add_argument("--steps", type=int, help="Train this long instead, for a smoke test.")
    parser.add_argument("--repeats", type=int, default=5, help="The best of these counts.")
    options = parser.parse_args()
    flags = ["--backend", options.backend, "--seed", 0]
    flags += ["--steps", options.steps] if options.steps else []
    for name, preset in PLANTS.items():
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "run")
            training = command("train", "latc", "--env", name, "--out", folder, *preset, *flags)
            report = command("report", folder)
            agent = slc.load(folder)
        jobs = (partial(slc.check_stability, agent), bare_steps(agent, 100))
        check, floor = np.min([[*map(seconds, jobs)] for _ in range(options.repeats)], axis=0)
        print(name)
        print(f"  check_stability {check:.2f} s, the plant's steps {floor:.2f} s", end="")
        print(f": ratio {check / floor:.2f} (target: under 0.3 s)")
        print(f"  slc report {report:.1f} s, slc train {training:.1f} s", end="")
        print(f": ratio {report / training:.2f} (target: under 1)")


if __name__ == "__main__":
    main()
