"""The best input sequence from a start, and a nonlinear MPC, by CasADi and IPOPT."""

import dataclasses

import casadi as ca
import numpy as np

from slc.algos.ops import Arithmetic

ca.GlobalOptions.setNumpyMode(-1)
_UNARY = {name: getattr(ca, name) for name in ("sign", "sqrt", "exp", "log", "sin", "cos", "tanh")}
CASADI = Arithmetic(
    **dict.fromkeys(field.name for field in dataclasses.fields(Arithmetic))
    | _UNARY
    | {
        "abs": ca.fabs,
        "square": lambda x: x * x,
        "power": ca.power,
        "floor": ca.floor,
        "round": lambda x: ca.floor(x + 0.5),
        "arctan2": ca.atan2,
        "maximum": ca.fmax,
        "minimum": ca.fmin,
        "where": ca.if_else,
        "sum": lambda x, axis: ca.sum2(x),
        "stack": lambda columns, axis: ca.horzcat(*columns),
        "asarray": lambda x: ca.DM(np.atleast_2d(x)),
    }
)
"""What a model needs of `xp`, on one row of symbols."""


class Problem:
    """Multiple shooting over `steps` samples, with the limits as constraints at each.

    With `final`, a matrix P, the last state also costs eᵀPe.
    """

    def __init__(self, model, steps: int, final=None) -> None:
        self.model, self.steps = model, steps
        n, m = len(model.states), len(model.inputs)
        self.units = np.append(model.scale, (model.action_high - model.action_low) / 2)
        x, u = ca.SX.sym("x", 1, n), ca.SX.sym("u", 1, m)
        after, cost, _ = model.step(x, u, None, CASADI)
        step = ca.Function("step", [x.T, u.T], [after.T, cost]).map(steps)
        start, scaled = ca.MX.sym("start", n), ca.MX.sym("plan", n + m, steps)
        plan = ca.diag(self.units) @ scaled
        ends, costs = step(ca.horzcat(start, plan[:n, :-1]), plan[n:, :])
        total = ca.sum2(costs)
        if final is not None:
            error = model.error(plan[:n, -1].T, CASADI)
            total += error @ final @ error.T
        gaps = ca.vec(ca.diag(1 / model.scale) @ (ends - plan[:n, :]))
        quiet = {"print_level": 0, "sb": "yes", "max_iter": 300, "tol": 1e-6}
        self.solver = ca.nlpsol(
            "plan",
            "ipopt",
            {"x": ca.vec(scaled), "p": start, "f": total, "g": gaps},
            {"ipopt": quiet, "print_time": False, "show_eval_warnings": False},
        )
        sides = zip(model.limits, (model.action_low, model.action_high), strict=True)
        self.bounds = [np.tile(np.append(*side) / self.units, steps) for side in sides]

    def solve(self, start, guess) -> tuple[float, np.ndarray]:
        """The cost, infinite if IPOPT failed, and a row of next state and action for each step."""
        low, high = self.bounds
        first = np.ravel(guess / self.units)
        found = self.solver(x0=first, p=start, lbx=low, ubx=high, lbg=0, ubg=0)
        cost = float(found["f"]) if self.solver.stats()["success"] else np.inf
        return cost, np.reshape(found["x"], (self.steps, -1)) * self.units

    def rollout(self, start, act) -> np.ndarray:
        state, rows = start[None], []
        for _ in range(self.steps):
            action = act(state)
            state = np.clip(self.model.simulate(state, action).state, *self.model.limits)
            rows.append(np.append(state, action))
        return np.array(rows)

    def straight(self, start) -> np.ndarray:
        """A guess that knows no controller: to the goal in a quarter of the steps."""
        left = np.clip(1 - 4 * np.arange(self.steps) / self.steps, 0, 1)[:, None]
        goal, action = self.model.goal, np.tile(self.model.goal_action, (self.steps, 1))
        return np.hstack([goal + left * (start - goal), action])

    def least_cost(self, start, controllers) -> float:
        """The best of the local optima from each controller's rollout and from a straight line."""
        guesses = [self.straight(start), *(self.rollout(start, act) for act in controllers)]
        return min(self.solve(start, guess)[0] for guess in guesses)


class Mpc:
    """Solves that problem at each sample, with the LQR's final cost, from its last plan."""

    def __init__(self, model, lqr, horizon: int) -> None:
        self.problem, self.plan = Problem(model, horizon, lqr.P - lqr.Q), None

    def reset(self) -> None:
        self.plan = None

    def __call__(self, state):
        guess = self.problem.straight(state) if self.plan is None else self.plan
        plan = self.problem.solve(state, guess)[1]
        self.plan = np.vstack([plan[1:], plan[-1:]])
        return plan[0, len(state) :]
