"""LATC with and without the LQR's cost-to-go as the Φ of its critics.

With it, L = (1 - gate) Φ + gate Σh², for Φ = eᵀPe + (u - u_LQR)ᵀ(R + BᵀPB)(u - u_LQR). So L is
zero at the goal, and has the LQR's shape about it.
"""

import dataclasses
from contextlib import nullcontext
from unittest import mock

import numpy as np

import slc
from benchmarks.plants import far_quadrotor, flexible_servo
from benchmarks.quality import EPISODES, PENDULUM, train
from slc.algos.networks import SquashedNetworks
from slc.backends import backend_part
from slc.plants.source import PlantSource
from slc.training.off_policy import OffPolicyLoop


@dataclasses.dataclass(frozen=True, eq=False)
class WithPhi(SquashedNetworks):
    by_state: np.ndarray | None = None
    by_action: np.ndarray | None = None
    __eq__, __hash__ = object.__eq__, object.__hash__

    def value(self, weights, obs, action, xp):
        z, gate = obs[:, : len(self.by_state)], obs[:, -1]
        phi = sum(
            xp.sum((x @ xp.asarray(matrix)) * x, -1)
            for x, matrix in ((z, self.by_state), (action, self.by_action))
        )
        return (1 - gate) * phi + gate * super().value(weights, obs, action, xp)


def with_phi(env):
    """Swap the learner at the first block, when the unit of value is known."""
    lqr, run_block = PlantSource(env).make().lqr(), OffPolicyLoop.run_block

    def first_block(loop, batches):
        update, unit, span = (
            loop.learner.update,
            loop.scaling.value_scale,
            loop.scaling.action_scale,
        )
        if not isinstance(update.networks, WithPhi):
            networks = WithPhi(
                **{
                    f.name: getattr(loop.networks, f.name)
                    for f in dataclasses.fields(loop.networks)
                },
                by_state=np.float32(loop.frame.core.phi_matrix() / unit),
                by_action=np.float32(
                    (lqr.R + lqr.B.T @ lqr.P @ lqr.B) * np.outer(span, span) / unit
                ),
            )
            update = dataclasses.replace(update, networks=networks)
            loop.learner = backend_part("tf2", "learner").Learner(update, "cpu")
        return run_block(loop, batches)

    return mock.patch.object(OffPolicyLoop, "run_block", first_block)


if __name__ == "__main__":
    for env in (PENDULUM, flexible_servo, far_quadrotor):
        for name, context in (("plain", nullcontext), ("with Φ", with_phi)):
            costs = []
            for seed in range(3):
                with context(env):
                    agent = train(seed, "latc", env, keep_best=False).agent
                costs.append(-slc.evaluate(agent, env, EPISODES).returns.mean())
            print(getattr(env, "__name__", env), name, *(f"{c:.4g}" for c in costs), flush=True)
