"""What counts as stable, and the user's own specification."""

# ruff: noqa: RUF009  (`setting` returns a dataclasses.field)

import dataclasses
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from slc.algos.fields import NonNegative, Number, Size, Word, valid
from slc.algos.settings import setting
from slc.errors import unknown

MIN_STEPS = 10
"""A shorter episode has no last fifth to speak of."""
MAX_STEPS = 1_000_000
USUAL_FAILURE_BOUND = 0.05


def _names(value: Any) -> Any:
    if isinstance(value, str):
        value = value.split(",") if re.search(r"[^\d\s,]", value) else re.findall(r"\d+", value)
    listed = value if hasattr(value, "__iter__") else [value]
    return [str(name).strip() for name in listed]


def _by_name(value: Any) -> Any:
    """A number, a mapping, or text such as "angle=0.01, speed=0.5"."""
    if isinstance(value, str) and re.search("[=:]", value):
        parts = re.split(r"[,;](?=[^,;]*[=:])", value.strip().strip("{}"))
        pairs = [re.split("[=:]", part, maxsplit=1) for part in parts]
        if any(len(pair) < 2 or re.search("[=:]", pair[1]) for pair in pairs):
            raise ValueError('put a comma between limits, and name each: "angle=0.1, speed=2"')
        value = {}
        for name, number in ((name.strip(" '\""), number.strip()) for name, number in pairs):
            if value.setdefault(name, number) != number:
                raise ValueError(f"{name} has two limits")
    named = value if isinstance(value, Mapping) else {EACH_OUTPUT: value}
    return {str(name): number for name, number in named.items()}


def _percent(value: Any) -> Any:
    is_percent = isinstance(value, str) and value.strip().endswith("%")
    return valid("percentage", value.strip()[:-1], Number) / 100 if is_percent else value


def _decibels(value: Any) -> Any:
    if isinstance(value, str) and value.strip().lower().endswith("db"):
        level = valid("gain_margin", value.strip()[:-2].strip(), Annotated[Number, Field(le=200)])
        return 10 ** (level / 20)
    return value


def _ends(value: Any) -> Any:
    """A pair, or text such as "20.5 to 21.5" or "[20.5, 21.5]"."""
    return (
        re.split(r"\s*(?:to|,)\s*|\s+", value.strip(" []()")) if isinstance(value, str) else value
    )


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("a band goes from its lower end to its higher")
    return ends


EACH_OUTPUT = "each"
"""The name under which a single number is kept. It holds for each tracked quantity."""
BY_NAME = ("steady_state_error", "ripple", "band", "settling_time", "overshoot")
"""The criteria that take a limit for each signal."""
Share = Annotated[Number, Field(gt=0, lt=1), BeforeValidator(_percent)]
Limits = Annotated[dict[str, NonNegative], BeforeValidator(_by_name)]
_Band = Annotated[tuple[Number, Number], BeforeValidator(_ends), AfterValidator(_rising)]
Bands = Annotated[dict[str, _Band], BeforeValidator(_by_name)]
_Overshoot = Annotated[Number, Field(ge=0, le=1), BeforeValidator(_percent)]
_Factor = Annotated[Number, Field(gt=1), BeforeValidator(_decibels)]
Overshoots = Annotated[dict[str, _Overshoot], BeforeValidator(_by_name)]


@dataclasses.dataclass(frozen=True)
class Criteria:
    """The keywords that the check, the region of attraction and the robustness sweep share."""

    steady_state_error: Limits | None = setting(
        None, "The largest final error, in the plant's units: a number, or name=number, ..."
    )
    ripple: Limits | None = setting(
        None, "The largest lasting motion from peak to peak, in the same form."
    )
    band: Bands | None = setting(
        None, "For an on-off loop, what it must stay within instead of resting: name=low to high."
    )
    settling_time: Limits | None = setting(
        None, "The longest time to settle within 2%, in the same form."
    )
    overshoot: Overshoots | None = setting(
        None, "The largest overshoot, such as 0.1 or 10%, in the same form."
    )
    gain_margin: _Factor | None = setting(
        None, "The least gain margin, both up and down: a factor such as 2, or 6dB."
    )
    phase_margin: Annotated[Number, Field(gt=0, lt=180)] | None = setting(
        None, "The least phase margin, in degrees."
    )
    delay_margin: Annotated[Number, Field(gt=0)] | None = setting(
        None, "The least delay margin, in seconds."
    )
    disk_margin: Annotated[Number, Field(gt=0, le=2)] | None = setting(
        None, "The least disk margin, such as 0.5."
    )
    max_failure_rate: Share | None = setting(
        None, "The share of episodes that may fail. By default, no start is allowed to."
    )
    confidence: Annotated[Number, Field(ge=0.5, lt=1), BeforeValidator(_percent)] = setting(
        0.95, "The confidence of each one-sided bound."
    )
    cost_share: Share | None = setting(
        None, "An episode's final cost may be this share of an uncontrolled first step's."
    )
    cost_tolerance: NonNegative | None = setting(
        None, "That limit in the cost's own units instead, with the cost of any noise."
    )
    drift_share: Annotated[NonNegative, BeforeValidator(_percent)] = setting(
        0.002, "Along a moving reference, a signal's range may grow by this share of its size."
    )
    may_drift: Annotated[tuple[str, ...], BeforeValidator(_names)] = setting(
        (), "Names or indices of signals that need not come to rest, such as a clock."
    )
    steps: Annotated[Size, Field(ge=MIN_STEPS, le=MAX_STEPS)] | None = setting(
        None, "The length of an episode. By default twice the time limit, and more for a slow loop."
    )
    ends_at_goal: bool = setting(False, "The plant terminates at its goal, and never on failure.")
    use_eigenvalues: bool = setting(
        True, "An unstable equilibrium fails the check. Without this, a small limit cycle passes."
    )
    opt_type: Annotated[Literal["minimize", "maximize"], Word] | None = setting(
        None, "minimize if the plant returns a cost, not a reward. By default, as the run had it."
    )

    @property
    def failure_bound(self) -> float:
        """What the episodes must bound the failure rate by, even if none of them may fail."""
        return self.max_failure_rate or USUAL_FAILURE_BOUND


def criteria_from(keywords: Mapping[str, Any]) -> Criteria:
    kinds = {field.name: field.type for field in dataclasses.fields(Criteria)}
    for name in keywords.keys() - kinds:
        raise unknown("criterion", name, kinds)
    return Criteria(**{name: valid(name, value, kinds[name]) for name, value in keywords.items()})
