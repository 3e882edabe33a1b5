"""What counts as stable."""

# ruff: noqa: RUF009  (`setting` returns a dataclasses.field)

import dataclasses
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from slc.algos.fields import Count, NonNegative, Number, Size, Word, valid
from slc.algos.settings import setting
from slc.errors import unknown

MIN_STEPS = 10
"""A shorter episode has no last fifth to speak of."""
MAX_STEPS = 1_000_000


def _indices(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace(",", " ").split()
    return [value] if isinstance(value, int) else value


Share = Annotated[Number, Field(gt=0, lt=1)]


@dataclasses.dataclass(frozen=True)
class Criteria:
    """The keywords that the check, the region of attraction and the robustness sweep share."""

    max_failure_rate: Share = setting(0.05, "The largest share of episodes that may be bad.")
    confidence: Annotated[Number, Field(ge=0.5, lt=1)] = setting(
        0.95, "The confidence of each one-sided bound."
    )
    cost_share: Share = setting(
        0.05, "An episode's mean cost over its last fifth may be this share of the mean first cost."
    )
    cost_tolerance: NonNegative | None = setting(
        None,
        "That limit in the cost's own units instead, for a plant that is noisy or starts at rest.",
    )
    drift_share: NonNegative = setting(
        0.002, "In the last fifth, an observation may grow away by this share of its range."
    )
    may_drift: Annotated[tuple[Count, ...], BeforeValidator(_indices)] = setting(
        (), "Indices of observations that are meant to keep growing, such as a clock."
    )
    steps: Annotated[Size, Field(ge=MIN_STEPS, le=MAX_STEPS)] | None = setting(
        None, "The length of an episode. By default, twice the plant's time limit."
    )
    ends_at_goal: bool = setting(False, "The plant terminates at its goal, and never on failure.")
    use_eigenvalues: bool = setting(
        True, "For a plant given by its equations, an unstable equilibrium fails the check."
    )
    opt_type: Annotated[Literal["minimize", "maximize"], Word] | None = setting(
        None, "minimize if the plant returns a cost, not a reward. By default, as the run had it."
    )


def criteria_from(keywords: dict[str, Any]) -> Criteria:
    kinds = {field.name: field.type for field in dataclasses.fields(Criteria)}
    for name in keywords.keys() - kinds:
        raise unknown("criterion", name, kinds)
    return Criteria(**{name: valid(name, value, kinds[name]) for name, value in keywords.items()})
