"""Verdicts on random linear loops, against their exact eigenvalues and resting points."""

import argparse
from collections import Counter
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from scipy import linalg

import slc
from slc.algos.regulator import Regulator
from slc.analysis.controller import Controller
from slc.plants.disturbances import ActionNoise, ActuatorDelay, ObservationNoise

MARGIN = 0.002
"""How far from the unit circle a plain environment's slowest mode has to be."""
_REACH = np.array([1e3])


@dataclass
class Loop:
    """x' = Ax + Bu + load under u = -Kx, in units of the start box. The plant sees `units` x."""

    A: np.ndarray
    B: np.ndarray
    K: np.ndarray
    load: np.ndarray
    weights: np.ndarray
    units: np.ndarray
    goal: np.ndarray
    delay: int
    sensor_noise: float
    action_noise: float

    @property
    def radius(self):
        n, d = len(self.A), self.delay
        if not d:
            return np.abs(np.linalg.eigvals(self.A - self.B @ self.K)).max()
        whole = linalg.block_diag(self.A, np.eye(d, k=1))
        whole[:n, n], whole[-1, :n] = self.B[:, 0], -self.K[0]
        return np.abs(np.linalg.eigvals(whole)).max()

    @property
    def offset(self):
        """The largest in a state that the cost weighs."""
        rest = np.linalg.solve(np.eye(len(self.A)) - self.A + self.B @ self.K, self.load)
        return np.abs(rest)[self.weights > 0].max()

    @property
    def truth(self):
        return "unstable" if self.radius > 1 else "offset" if self.load.any() else "sound"

    def controller(self):
        law = Regulator(self.K / self.units, self.goal, np.zeros(1), -_REACH, _REACH)
        return Controller(law, law)

    def as_equations(self):
        A, B = self.units[:, None] * self.A / self.units, self.units[:, None] * self.B
        plant = slc.Plant(
            lambda x, u: self.goal + A @ (x - self.goal) + B @ u + self.units * self.load,
            dt=1,
            discrete=True,
            action_bounds=(-_REACH, _REACH),
            start_bounds=(self.goal - self.units, self.goal + self.units),
            equilibrium=self.goal,
            equilibrium_action=0,
            Q=self.weights / self.units**2,
            R=0,
            max_steps=50,
        )
        plant = ActuatorDelay(ActionNoise(plant, self.action_noise), self.delay)
        return ObservationNoise(plant, self.sensor_noise * self.units)

    def as_simulator(self):
        return gym.wrappers.TimeLimit(Hidden(self), 50)


class Hidden(gym.Env):
    action_space = gym.spaces.Box(-_REACH, _REACH, (1,), np.float64)

    def __init__(self, loop):
        self.loop = loop
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (len(loop.A),), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.waiting = (
            self.np_random.uniform(-1, 1, len(self.loop.A)),
            [0] * self.loop.delay,
        )
        return self.observe(), {}

    def step(self, action):
        loop = self.loop
        self.waiting.append(action[0])
        push = self.waiting.pop(0) + (
            loop.action_noise and self.np_random.normal(0, loop.action_noise)
        )
        self.x = loop.A @ self.x + loop.B[:, 0] * push + loop.load
        return self.observe(), -loop.weights @ self.x**2, False, False, {}

    def observe(self):
        std = self.loop.sensor_noise
        seen = self.x + self.np_random.normal(0, std, len(self.x)) if std else self.x
        return self.loop.goal + self.loop.units * seen


def random_loop(seed, margin=MARGIN):
    rng = np.random.default_rng(seed)
    while True:
        loop = _drawn(rng)
        if abs(loop.radius - 1) >= margin and np.abs(loop.K).max() < 20:
            break
    if rng.random() < 0.3:
        loop.load = rng.normal(size=len(loop.A))
        loop.load *= 10 ** rng.uniform(np.log10(0.05), 0) / loop.offset
    return loop


def _drawn(rng):
    n = rng.integers(1, 4)
    A = linalg.expm(rng.normal(size=(n, n)) * 10 ** rng.uniform(-1.3, -0.2))
    B = rng.normal(size=(n, 1)) * 0.3
    R = 10 ** rng.uniform(-1, 2)
    P = linalg.solve_discrete_are(A, B, np.eye(n), R)
    K = B.T @ P @ A / (R + B.T @ P @ B) * rng.choice([1, 1, 1, 0.4, 2.5])
    weights = 10 ** rng.uniform(-1, 0, n)
    if rng.random() < 0.4:  # a mode that neither the cost nor the controller knows of
        radius = 1 + rng.choice([-1, -1, 1]) * 10 ** rng.uniform(-3.3, -0.7)
        turn = 10 ** rng.uniform(-1.7, 0.4)
        rotation = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
        mode = radius * (rotation if rng.random() < 0.5 else np.eye(1))
        A, more = linalg.block_diag(A, mode), np.zeros(len(mode))
        B, K, weights = np.r_[B, more[:, None]], np.c_[K, more[None]], np.r_[weights, more]
    units = 10 ** rng.uniform(-4, 4, len(A))
    noises = 10 ** rng.uniform(-5, -2, 2) * (rng.random(2) < 0.3)
    goal = units * rng.choice([0, 0, 3, 100], len(A))
    return Loop(A, B, K, 0 * units, weights, units, goal, int(rng.choice([0, 0, 1, 2])), *noises)


def tally(seeds, margin=MARGIN, **keywords):
    """How often each (form of the plant, truth, verdict) came about."""
    counts = Counter()
    for loop in (random_loop(seed, margin) for seed in seeds):
        for form, plant in (("equations", loop.as_equations), ("simulator", loop.as_simulator)):
            result = slc.check_stability(loop.controller(), plant, **keywords)
            counts[form, loop.truth, result.verdict] += 1
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loops", type=int, default=500)
    parser.add_argument("--margin", type=float, default=MARGIN, help="From the unit circle.")
    parser.add_argument("--episodes", type=int, default=100)
    options = parser.parse_args()
    counts = tally(range(options.loops), options.margin, episodes=options.episodes)
    for (form, truth, verdict), count in sorted(counts.items()):
        print(f"{form:10} {truth:9} {verdict:11} {count:4}")


if __name__ == "__main__":
    main()
