"""slc on plain Gymnasium environments. Each table is printed as Markdown.

`third_party` needs pcgym and gym-electric-motor, and `cartpole` a --peer-python that has
Stable-Baselines3. Install those in an environment of their own.
"""

import argparse
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import gymnasium as gym
import numpy as np

import slc
from benchmarks.peers import Trial, marks
from benchmarks.plants import SEEN, UNSEEN
from benchmarks.quality import EPISODES, train
from benchmarks.simulators import Satellite, Thermostat, hidden
from slc.backends import BACKENDS


def score(controller, env) -> float:
    return slc.evaluate(controller, env, EPISODES).returns.mean()


def row(options, title: str, figure) -> None:
    """`figure(seed, backend)` for each seed, on one line for each backend."""
    if options.only.lower() not in title.lower():
        return
    for backend in options.backends:
        cells = [figure(seed, backend) for seed in range(options.seeds)]
        print(f"| {title}, {backend} | {' | '.join(cells)} |", flush=True)


def cartpole(options) -> None:
    """Seconds from the process's start to a return of 500 on 20 starts, over SB3's PPO's."""

    @cache
    def seconds(library: str, algo: str, seed: int) -> float:
        steps, every = (10_000, 500) if algo == "sac" else (100_000, 2048)
        trial = Trial(library, algo, steps, every, {}, "CartPole-v1", 20, 500, seed)
        last = marks(trial, options.peer_python)[-1]
        return last[1] if last[2] == 500 else np.inf

    def figure(algo: str, seed: int, backend: str) -> str:
        theirs, ours = seconds("sb3", "ppo", seed), seconds(backend, algo, seed)
        return f"{ours:.1f} s / {theirs:.1f} s = {ours / theirs:.2f}"

    for algo in ("ppo", "sac"):
        row(options, algo, partial(figure, algo))


def on_off(options) -> None:
    """LATC's cost over that of dynamic programming, and its verdict."""

    def figure(env, settings: dict, band, best: float, seed: int, backend: str) -> str:
        agent = train(seed, "latc", env, backend, **settings).agent
        verdict = slc.check_stability(agent, env, band=band).verdict
        return f"{score(agent, env) / best:.3f} {verdict}"

    satellite = Satellite, {"steps": 20_000, "gamma": 0.95}, (-0.1, 0.1)
    for kind, settings, band in ((Thermostat, {}, (20.5, 21.5)), satellite):
        best = score(kind().optimal_policy(), kind.make)
        row(options, kind.__name__, partial(figure, kind.make, settings, {0: band}, best))


def mountain_car(options) -> None:
    """The return."""

    def figure(algo: str, seed: int, backend: str, env="MountainCarContinuous-v0") -> str:
        return f"{score(train(seed, algo, env, backend).agent, env):.1f}"

    for algo in ("sac", "ppo"):
        row(options, algo, partial(figure, algo))


def given_goal(options) -> None:
    """LATC's cost on a hidden plant over that of the plant's true LQR, and its verdict."""

    def figure(make, seed: int, backend: str) -> str:
        env, lqr = partial(hidden, make), make().lqr()
        goal = {"goal": lqr.law.goal, "goal_action": lqr.law.goal_action}
        agent = train(seed, "latc", env, backend, **goal).agent
        verdict = slc.check_stability(agent, env).verdict
        return f"{score(agent, make) / score(lqr, make):.3f} {verdict}"

    for make in SEEN + UNSEEN:
        row(options, make.__name__, partial(figure, make))


def pc_gym_reactor():
    """Hold the concentration at 0.86 mol/l, from starts that PC-Gym scatters without a seed."""
    import pcgym

    nothing = np.zeros(0)
    return pcgym.make_env(
        {
            "model": "cstr",
            "N": 60,
            "tsim": 25,
            "SP": {"Ca": [0.86] * 60},
            "x0": np.array([0.85, 325, 0.86]),
            "uncertainty_percentages": {"x0": {0: 0.05, 1: 0.01}},
            "uncertainty_bounds": {"low": nothing, "high": nothing},
            "o_space": {"low": np.array([0.7, 300, 0.8]), "high": np.array([1, 350, 0.9])},
            "a_space": {"low": np.array([295]), "high": np.array([302])},
            "r_scale": {"Ca": 1e3},
            "normalise_a": False,
            "normalise_o": False,
        }
    )


class ReportsItsCurrent(gym.Wrapper):
    """Tells the check what is tracked. The observation shows the next step's reference."""

    def reset(self, **keywords):
        obs, info = self.env.reset(**keywords)
        self.wanted = obs[1]
        return obs, info | self._tracked(obs)

    def step(self, action):
        obs, *rest, info = self.env.step(action)
        info, self.wanted = info | self._tracked(obs), obs[1]
        return obs, *rest, info

    def _tracked(self, obs):
        return {"state_of_interest": obs[0][2], "reference": self.wanted}


def current_loop():
    """A DC motor's current follows a random walk, as the environment is shipped."""
    import gym_electric_motor as gem

    motor = gem.make("Cont-CC-PermExDc-v0", visualization=(), disable_env_checker=True)
    return gym.wrappers.TimeLimit(ReportsItsCurrent(motor), 200)


def third_party(options) -> None:
    """LATC's return and its verdict. Each controller is also exported, which checks the export."""

    def figure(env, settings: dict, seed: int, backend: str) -> str:
        agent = train(seed, "latc", env, backend, **settings).agent
        with tempfile.TemporaryDirectory() as folder:
            agent.export(Path(folder, "controller.c"))
            agent.export(Path(folder, "native"))
        check = slc.check_stability(agent, env, 60)
        print(*agent.config.notes, check, sep="\n", file=sys.stderr)
        return f"{slc.evaluate(agent, env, 20).returns.mean():.4g} {check.verdict}"

    temperature = 8750 / np.log(7.2e10 * 0.86 / (1 - 0.86))  # where reaction and feed balance
    reactor = {"goal": [0.86, temperature, 0.86], "steps": 2000}
    row(options, "PC-Gym's reactor", partial(figure, pc_gym_reactor, reactor))
    row(options, "The current loop", partial(figure, current_loop, {}))


def main() -> None:
    tables = {f.__name__: f for f in (cartpole, on_off, mountain_car, given_goal, third_party)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=tables)
    parser.add_argument("--only", default="", help="the rows whose title has this text")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=BACKENDS)
    parser.add_argument("--peer-python", default=sys.executable)
    options = parser.parse_args()
    for name in options.tables:
        print(f"\n{tables[name].__doc__}\n")
        tables[name](options)


if __name__ == "__main__":
    main()
