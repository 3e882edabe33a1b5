"""Servos against an LQG written by hand, in a simulation that shares only the equations with slc.

    python -m benchmarks.servos [dc_servo reactor levitator balance swing_up] [--seed 0]

Each episode starts at random, and its setpoint changes halfway. The cost is over `max_steps`, and
the error is the largest one after five times as long, without noise.
"""

import argparse
import itertools
import tempfile
import time

import control
import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import approx_fprime, fsolve

import slc
from benchmarks import servo_plants

NAMES = ("dc_servo", "reactor", "levitator", "balance", "swing_up")
HELD = 1e-6
"""The largest final error of a setpoint that counts as held, in the state's own unit."""


class Trials:
    """Every step between five setpoints at every corner; or, with neither, 200 random starts."""

    def __init__(self, plant):
        spec = plant.describe().servo.declared
        self.plant, self.spec, self.nominal = plant, spec, plant.parameters
        self.rest = np.append(plant.equilibrium, plant.equilibrium_action)
        levels = np.linspace(*spec.setpoint_range, 5)
        corners = list(itertools.product(*spec.parameter_range.T))
        cases = list(itertools.product(corners, itertools.permutations(levels, 2)))
        cases *= 1 if spec.commanded else 10
        self.values = self.nominal | {
            name: np.array([corner[i] for corner, _ in cases])
            for i, name in enumerate(spec.uncertain)
        }
        self.setpoints = np.array([step for _, step in cases]).swapaxes(0, 1)
        self.targets = [
            np.array([self.steady(corner, step[half]) for corner, step in cases]) for half in (0, 1)
        ]
        size = len(cases), len(plant.states)
        self.starts = np.random.default_rng(0).uniform(plant.start_low, plant.start_high, size)

    def rates(self, point, values):
        n = len(self.plant.states)
        return np.array(self.plant.dynamics(point[:n], point[n:], **values))

    def steady(self, corner, setpoint):
        if not self.spec.commanded:
            return self.rest
        values = self.nominal | dict(zip(self.spec.uncertain, corner, strict=True))

        def miss(point):
            return np.append(self.rates(point, values), point[self.spec.commanded] - setpoint)

        return fsolve(miss, self.rest + 1e-3, xtol=1e-12, full_output=True)[0]

    @np.errstate(all="ignore")
    def run(self, controller, lengths=5, accuracy=1e-9):
        """Each episode's cost and final error, and the largest change of an action per second."""
        plant, spec, x = self.plant, self.spec, self.starts.copy()
        rng, (count, n) = np.random.default_rng(1), x.shape
        cost, alive, fastest = np.zeros(count), np.ones(count, bool), 0.0
        last = np.tile(plant.equilibrium_action, (count, 1))
        for step in range(lengths * plant.max_steps):
            half, noisy = int(step >= plant.max_steps // 2), step < plant.max_steps
            readings = x[:, spec.measured] + noisy * rng.normal(
                0, spec.noise, (count, len(spec.noise))
            )
            u = controller(np.hstack([readings, self.setpoints[half]]))
            fastest, last = max(fastest, np.abs(u - last).max() / plant.dt), u

            def rates(_, flat, u=u, alive=alive):
                states = flat.reshape(n, -1)
                inside = ((plant.limits[0] <= states.T) & (plant.limits[1] >= states.T)).all(axis=1)
                moving = self.rates(np.vstack([states, u.T]), self.values)
                return np.where(alive & inside, moving, 0).ravel()

            path = solve_ivp(rates, (0, plant.dt), x.T.ravel(), rtol=accuracy, atol=1e-3 * accuracy)
            x = path.y[:, -1].reshape(n, -1).T
            alive &= ((plant.limits[0] <= x) & (x <= plant.limits[1])).all(axis=1)
            e = np.hstack([x, u]) - self.targets[half]
            e[:, plant.angles] = (e[:, plant.angles] + np.pi) % (2 * np.pi) - np.pi
            cost += noisy * ((e[:, :n] @ plant.Q * e[:, :n]).sum(1) + plant.R[0, 0] * e[:, n] ** 2)
        error = np.abs(e[:, spec.commanded or range(n)]).max(axis=1)
        return cost, np.where(alive, error, np.inf), fastest


class Lqg:
    """One linear design at the equilibrium, on the plant's own Q and R.

    It has a Kalman filter with a varying gain, an integrator on each setpoint's error that stops
    at the actuator's limits, and under a rate limit a weight on the action's change.
    """

    def __init__(self, trials, process_noise, integral, smoothness):
        self.plant, self.spec, self.rest = plant, spec, rest = (
            trials.plant,
            trials.spec,
            trials.rest,
        )
        n, k = len(plant.states), len(spec.commanded)
        sizes = np.append(plant.start_high - plant.start_low, np.ptp(self.bounds)) / 2
        slopes = approx_fprime(rest, trials.rates, 1e-7 * sizes, trials.nominal)
        sampled = control.ss(slopes[:, :n], slopes[:, n:], np.eye(n), 0).sample(plant.dt)
        self.A, self.B, self.C = A, B, _ = sampled.A, sampled.B, np.eye(n)[spec.measured]
        held = np.eye(n)[spec.commanded]
        # The state is the plant's, the last action and the integrals. The input is a change.
        whole = np.block(
            [
                [A, B, np.zeros((n, k))],
                [np.eye(1, n + 1 + k, n)],
                [held, np.zeros((k, 1)), np.eye(k)],
            ]
        )
        weights = np.r_[np.diag(plant.Q), np.diag(plant.R), integral * held @ np.diag(plant.Q)]
        push = np.vstack([B, [[1]], np.zeros((k, 1))])
        self.K = control.dlqr(whole, push, np.diag(weights), smoothness * plant.R)[0]
        balance = np.block([[A - np.eye(n), B], [held, np.zeros((k, 1))]])
        self.per_setpoint = np.linalg.pinv(balance)[:, n:]
        self.W = process_noise * (B @ B.T * sizes[n] ** 2 + 1e-3 * np.diag(sizes[:n] ** 2))
        self.V = np.diag(np.where(spec.noise > 0, spec.noise, 1e-3 * sizes[spec.measured]) ** 2)
        self.P = np.diag(sizes[:n] ** 2 / 3)
        self.x, self.u, self.integral = np.zeros((1, n)), np.zeros((1, 1)), np.zeros((1, k))

    @property
    def bounds(self):
        return np.append(self.plant.action_space.low, self.plant.action_space.high)

    def __call__(self, obs):
        spec, A, C, n = self.spec, self.A, self.C, len(self.A)
        y, r = np.hsplit(obs - self.rest[spec.measured + spec.commanded], [len(C)])
        gain = self.P @ C.T @ np.linalg.inv(C @ self.P @ C.T + self.V)
        x = self.x + (y - self.x @ C.T) @ gain.T
        error = np.hstack([x, self.u + 0 * x[:, :1]]) - r @ self.per_setpoint.T
        wanted = self.u - np.hstack([error, self.integral + 0 * r]) @ self.K.T
        most = np.inf if spec.max_change is None else spec.max_change
        u = np.clip(np.clip(wanted, self.u - most, self.u + most), *self.bounds - self.rest[n])
        miss = y[:, [spec.measured.index(i) for i in spec.commanded]] - r
        self.integral = self.integral + miss * (u == wanted)
        self.x, self.u = x @ A.T + u @ self.B.T, u
        self.P = A @ (self.P - gain @ C @ self.P) @ A.T + self.W
        return u + self.rest[n]


def best_lqg(trials):
    """Of up to 64 tunings, the one that holds the most cases, and then costs least."""
    spec = trials.spec

    def rank(tuning):
        cost, error, _ = trials.run(Lqg(trials, *tuning), 2, 1e-3)
        settled = error < 1e-2 * np.ptp(trials.starts[:, 0])
        return -settled.sum(), cost[settled].sum()

    tunings = itertools.product(
        (1e-6, 1e-4, 1e-2, 1.0),
        (1e-4, 1e-3, 1e-2, 1e-1) if spec.commanded else (0,),
        (1e-3,) if spec.max_change is None else (1e-3, 1e2, 1e3, 1e4),
    )
    return Lqg(trials, *min(tunings, key=rank))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plants", nargs="*", default=NAMES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backend", default="pytorch")
    parser.add_argument("--no-peer", action="store_true", help="leave out the LQG, which is slow")
    given = parser.parse_args()
    slc.backends.backend_part(given.backend, "learner")
    print("| Plant | Controller | Held | Cost | Largest error | Fastest change | Seconds |")
    print("|---|---|---|---|---|---|---|")
    for name in given.plants:
        make, begun = getattr(servo_plants, name), time.process_time()
        lqr = make().lqr()
        designed = time.process_time()
        with tempfile.TemporaryDirectory() as folder:
            run = slc.run("mlac", given.backend, make, out=folder, seed=given.seed, quiet=True)
        trained, trials = time.process_time(), Trials(make())
        rows = [
            ("`plant.lqr()`", lqr.controller(), f"{designed - begun:.1f}"),
            ("`mlac`", run.agent.controller(), f"{trained - begun:.1f}"),
        ]
        if not given.no_peer:
            rows.insert(0, ("LQG by hand", best_lqg(trials), ""))
        for label, controller, seconds in rows:
            cost, error, fastest = trials.run(controller)
            held = error < (HELD if trials.spec.commanded else 1e-3)
            print(
                f"| {name} | {label} | {held.sum()} of {len(held)} | {cost[held].mean():.4g} | "
                f"{error[held].max(initial=0):.1g} | {fastest:.6g} | {seconds} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
