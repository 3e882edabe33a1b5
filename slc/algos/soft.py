"""What LAC and SAC share: the bootstrapped critic target and the learned temperature."""

from slc.algos.networks import Networks
from slc.algos.ops import Array, Ops

# Below this share of the batch's mean value, errors count as absolute again.
_RELATIVE_FLOOR = 0.05


def critic_target(cost: Array, next_value: Array, terminated: Array, gamma: float) -> Array:
    """c + γ (1 - terminated) L(s', a'). A time limit is no termination, so it bootstraps."""
    return cost + gamma * (1.0 - terminated) * next_value


def relative_weights(values: Array, xp: Ops) -> Array:
    """Weights of mean 1 that turn squared errors into relative ones, for values (critics, batch).

    A Lyapunov function is thousands of times smaller near the equilibrium than at its edge, and a
    plain fit spends itself on the edge. The weights depend on the prediction, never on the target,
    so the critic still converges to the expected target.
    """
    size = xp.stop_gradient(xp.mean(values, axis=0))
    weights = 1.0 / xp.square(size / (xp.mean(size) + 1e-20) + _RELATIVE_FLOOR)
    return weights / xp.mean(weights)


def critic_loss(values: Array, target: Array, xp: Ops, relative: bool = False) -> Array:
    """Σ over critics of ½ mean (L(s, a) - y)², for values (critics, batch) and y (batch,)."""
    if len(values.shape) != 2 or tuple(values.shape[1:]) != tuple(target.shape):
        raise ValueError(f"Values {tuple(values.shape)} do not fit targets {tuple(target.shape)}.")
    errors = xp.square(values - target)
    if relative:
        errors = errors * relative_weights(values, xp)
    return (0.5 * values.shape[0]) * xp.mean(errors)


def critic_gradient(
    networks: Networks,
    critic: Array,
    obs: Array,
    action: Array,
    target: Array,
    xp: Ops,
    relative: bool = False,
) -> tuple[Array, Array, Array]:
    """The gradient of the critic loss, the loss, and the first critic's mean value."""

    def objective(parameters: Array) -> tuple[Array, tuple[Array, Array]]:
        values = networks.values(parameters, obs, action, xp)
        loss = critic_loss(values, target, xp, relative)
        return loss, (loss, values)

    (gradient,), (loss, values) = xp.gradient(objective, [critic])
    return gradient, loss, xp.mean(values[0])


def temperature_loss(alpha: Array, mean_log_prob: Array, target_entropy: float) -> Array:
    """-α (mean log π + target entropy). It equals its own gradient with respect to log α."""
    return -alpha * (mean_log_prob + target_entropy)
