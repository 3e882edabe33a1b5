"""Learning-rate schedules."""

from slc.algos.settings import Settings

_FLOOR = 1e-10  # an exponential never reaches zero


def learning_rate(settings: Settings, name: str, steps: int) -> float:
    """The rate `name` (lr_a, lr_c, ...) once `steps` steps of the run have been taken."""
    first: float = getattr(settings, name)
    last: float = getattr(settings, f"{name}_final")
    kind = getattr(settings, f"{name}_decay_type") or settings.lr_decay_type
    # The step that has just been taken is not yet spent: the last update still has a rate.
    spent = max(steps - 1, 0)
    if settings.lr_decay_ref == "epoch":
        spent -= spent % settings.steps_per_epoch
    progress = min(spent / settings.steps, 1.0)
    if kind == "constant" or first == 0:
        return first
    if kind == "linear":
        return first + (last - first) * progress
    return float(first * ((last or _FLOOR) / first) ** progress)
