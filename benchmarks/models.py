"""Accuracy and speed of plants written as equations: python -m benchmarks.models"""

import gc
import time
from contextlib import suppress
from functools import partial

import numpy as np

import slc
from benchmarks.plants import ball_on_beam, quadrotor
from benchmarks.textbook import LINEAR, NONLINEAR, radau, worst_error
from slc.models.motion import shared
from slc.plants.adapter import AdaptedPlant


def cpu_seconds(work, repeats=3):
    times = []
    for _ in range(repeats):
        gc.collect()
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def bare_step(plant, x, u, substeps=1):
    """Runge-Kutta as anyone would write it, with no cost, limits or checks."""
    f, h = partial(plant.dynamics, **plant.parameters), plant.dt / substeps
    for _ in range(substeps):
        k1 = np.array(f(x, u))
        k2 = np.array(f(x + h / 2 * k1, u))
        k3 = np.array(f(x + h / 2 * k2, u))
        x = x + h / 6 * (k1 + 2 * (k2 + k3) + np.array(f(x + h * k3, u)))
    return x


def visited(plant):
    """States and actions of a few episodes under the LQR, with noise on its actions."""
    lqr, rng, cases = plant.lqr(), np.random.default_rng(0), []
    low, high = plant.action_space.low, plant.action_space.high
    for seed in range(5):
        x, failed = plant.reset(seed=seed)[0], False
        while not failed and plant.time_step < 20:
            u = np.clip(lqr(x) + 0.2 * (high - low) * rng.normal(size=len(low)), low, high)
            before, (x, _, failed, *_) = x, plant.step(u)
            cases += [] if failed else [(before, u)]
    return cases


def _steps(plant, cases):
    for plant.state, u in cases:
        plant.step(u)


def _bare_steps(plant, cases, substeps):
    return np.array([bare_step(plant, *case, substeps) for case in cases])


def fewest_substeps(plant, cases):
    """With which bare Runge-Kutta is as accurate as slc has to be."""
    true, size = [radau(plant, *case) for case in cases], plant.start_high - plant.start_low
    for substeps in (*range(1, 8), *(int(8 * 1.4**k) for k in range(24))):
        with np.errstate(all="ignore"), suppress(ValueError):
            if (np.abs(_bare_steps(plant, cases, substeps) - true) < 1e-4 * size).all():
                break
    return substeps


def accuracy_and_single_steps():
    print("plant, method, worst error, µs a step, and bare RK4's substeps and µs at 1e-4")
    for make in (*LINEAR, *NONLINEAR, ball_on_beam, quadrotor):
        plant = make()
        cases = visited(plant)
        substeps = fewest_substeps(plant, cases[::10])
        few = cases[: max(2, 2000 // substeps)]
        with np.errstate(all="ignore"):
            bare = cpu_seconds(partial(_bare_steps, plant, few, substeps)) / len(few)
        ours = cpu_seconds(partial(_steps, plant, cases)) / len(cases)
        method, error = AdaptedPlant(plant).model.method, worst_error(plant, 4, 15)
        print(f"{make.__name__:18} {method:42} {error:8.0e} {ours * 1e6:7.0f}", end="")
        print(f" {substeps:7} {bare * 1e6:8.0f}")


def chain(masses):
    """Pendulums in a row, joined by springs."""

    def dynamics(x, u, stiffness):
        angles, speeds = x[:masses], x[masses:]
        pull = stiffness * np.diff(np.concatenate([angles[:1], angles, angles[-1:]]), 2)
        pull[0] += u[0]
        return np.concatenate([speeds, pull - 10 * np.sin(angles) - 0.1 * speeds])

    return _wide(dynamics, 2 * masses, parameters={"stiffness": 5.0})


def dense(states):
    A = np.random.default_rng(0).normal(size=(states, states)) - states**0.5 * np.eye(states)
    return _wide(lambda x, u: A @ x + u[0], states)


def _wide(dynamics, states, **keywords):
    start = (-np.ones(states), np.ones(states))
    return slc.Plant(
        dynamics, dt=0.05, action_bounds=(-5, 5), start_bounds=start, Q=1, R=1, **keywords
    )


def building():
    print("plant, seconds to build and take a step, the same for a copy, µs a step, its model")
    for name, make in {
        "12 states": partial(chain, 6),
        "500 states": partial(chain, 250),
        "500 states, linear": partial(dense, 500),
    }.items():

        def first_step(make=make):
            plant = make()
            plant.reset(seed=0)
            plant.step(np.ones(1))
            return plant

        first = cpu_seconds(lambda step=first_step: (shared.cache_clear(), step()))
        plant = first_step()
        step = cpu_seconds(partial(_steps, plant, [(plant.state, np.ones(1))] * 50)) / 50
        print(f"{name:18} {first:6.3f} {cpu_seconds(first_step):6.3f} {step * 1e6:6.0f}", end=" ")
        print(AdaptedPlant(plant).model)


def evaluation():
    plant = ball_on_beam()
    lqr = plant.lqr()

    def bare():
        for seed in range(100):
            x = plant.start_state(seed)
            for _ in range(plant.max_steps):
                x = bare_step(plant, x, np.clip(-lqr.K @ x, -1, 1))

    ours = cpu_seconds(partial(slc.evaluate, lqr, ball_on_beam, episodes=1000))
    theirs = 10 * cpu_seconds(bare)
    print(f"1,000 episodes: {ours:.3f} s, and {theirs:.2f} s in a bare loop: {theirs / ours:.0f}×")


if __name__ == "__main__":
    accuracy_and_single_steps()
    building()
    evaluation()
