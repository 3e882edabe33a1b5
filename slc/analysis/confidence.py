"""One-sided confidence bounds over independent episodes."""

import math

import numpy as np


def rate_bounds(bad: int, total: int, confidence: float) -> tuple[float, float]:
    """Clopper-Pearson's lower and upper bound on a rate. Each holds at this confidence."""
    from scipy.special import betaincinv  # slow to import

    lower = betaincinv(bad, total - bad + 1, 1 - confidence) if bad else 0.0
    upper = betaincinv(bad + 1, total - bad, confidence) if bad < total else 1.0
    return float(lower), float(upper)


def episodes_needed(rate: float, confidence: float) -> int:
    """How many episodes, none of them bad, bring the upper bound down to `rate`."""
    return math.ceil(math.log1p(-confidence) / math.log1p(-rate))


def ratio_lower_bound(top: np.ndarray, bottom: np.ndarray, confidence: float) -> float:
    """Fieller's bound on E[top] / E[bottom], for E[bottom] > 0.

    It is the r up to which a t-test finds E[top - r bottom] positive; -inf if there is none.
    """
    from scipy.special import stdtrit  # slow to import

    count = len(top)
    if count < 2:
        return -math.inf
    # About the estimate, so that a ratio that is the same in all episodes comes out exactly.
    estimate = top.mean() / bottom.mean()
    weight = bottom / bottom.mean()
    residual = top / bottom.mean() - estimate * weight
    (rr, rw), (_, ww) = np.cov(residual, weight) * stdtrit(count - 1, confidence) ** 2 / count
    # The margin m solves m² = rr + 2 m rw + m² ww. This is its smallest positive root.
    if rr == 0:
        return float(estimate)
    discriminant = rw**2 + rr * (1 - ww)
    if not discriminant >= 0 or math.sqrt(discriminant) <= rw:
        return -math.inf
    return float(estimate - rr / (math.sqrt(discriminant) - rw))
