"""What happened in an episode, in the plant's terms, and what would help."""

import numpy as np

from slc.analysis.bench import Bench
from slc.analysis.criteria import EACH_OUTPUT, MIN_STEPS
from slc.analysis.outcomes import Outcomes
from slc.models.signals import Signal, listed
from slc.training.episodes import Start
from slc.training.simulation import ServoSimulation

_ADVICE = {
    "drifting": "If it is meant to grow, as a clock is, name it in may_drift.",
    "oscillating": "Too much gain for the sample time or the delay is the usual cause. To accept "
    "such a motion, state a ripple and pass use_eigenvalues=False.",
    "unstable": "The least disturbance would drive it away.",
    "lagging": "To accept that, state a steady_state_error.",
    "slow": "Raise steps to follow it for longer.",
    "noisy": "To accept that, state a ripple or a cost_tolerance.",
    "masked": "More episodes or steps would show it.",
    "unanchored": "That is an uncontrolled mode, or a setpoint that slc cannot see. For a "
    "setpoint, report state_of_interest and reference in info.",
    "marginal": "Let the starts differ in every state, so that the episodes show what it does.",
}
_OF_A_COST = (
    "If the cost is not zero at the goal, pass cost_tolerance, or report state_of_interest and "
    "reference in info."
)
_OF_AN_OVERSHOOT = (
    "That is the worst of all starts. A step-response table can show less: it has fewer starts, "
    "and leaves out any overshoot above 100%."
)
_OF_A_BARE_OVERSHOOT = (
    " One number holds for every tracked signal, and a speed must overshoot to bring its position "
    "back. Name those that you mean, as in {}=10%."
)


def story(bench: Bench, outcomes: Outcomes, episode: int) -> tuple[str, str]:
    """A clause on how this episode failed, and a sentence of advice."""
    endings, target = outcomes.endings, bench.target
    kind, column = endings.kind[episode], target.columns[endings.signal[episode]]
    signal, amount, allowed = column.signal, endings.amount[episode], endings.allowed[episode]
    name, size = signal.name, signal.amount(abs(amount))
    limit = f" ({signal.amount(allowed)} is allowed)" if np.isfinite(allowed) else ""
    when, advice = duration(bench, endings.steps[episode]), _ADVICE.get(kind, "")
    if column.kind == "cost" and kind in ("offset", "lagging"):
        return f"the cost stays at {size}{limit}", _OF_A_COST
    if kind == "terminated":
        return f"{_passed_limit(bench, endings.rest[episode])} after {when}", ""
    if kind == "offset" and column.kind == "observation":
        return f"{name} rests {size} from where it does in other episodes", ""
    if kind == "offset":
        side = "above" if amount > 0 else "below"
        advice = _against_an_offset(bench, outcomes, endings.rest[episode])
        return f"{name} settles {size} {side} its goal{limit}", advice
    if kind == "slow" and endings.steps[episode] < bench.steps:
        advice = "The plant ends its episodes itself. Let it run for longer."
    if kind == "oscillating" and bench.plant.description.is_timed:
        advice = (
            "The dynamics depend on the time, which may drive that oscillation. To accept it, "
            "state a ripple and a steady_state_error."
        )
    elif kind == "oscillating" and target.may_rest_anywhere:
        advice = advice.replace(" and pass use_eigenvalues=False", "")
        advice += " If it follows a moving reference, report that in info." * target.rests_on_cost
    elif (
        kind == "oscillating" and outcomes.equilibrium and not outcomes.equilibrium.closed.unstable
    ):
        advice = "The actuator's limits, or the plant's nonlinearity, keep it from the goal."
    if kind == "overshooting":
        advice = _OF_AN_OVERSHOOT
        if list(bench.criteria.overshoot or ()) == [EACH_OUTPUT] and len(target.outputs) > 1:
            advice += _OF_A_BARE_OVERSHOOT.format(target.columns[target.outputs[0]].signal.name)
    if kind == "late":
        took = "never settles" if np.isinf(amount) else f"takes {_time(bench, amount)} to settle"
        return f"{name} {took} ({_time(bench, allowed)} is allowed)", ""
    return {
        "drifting": f"{name} is still growing away after {when}, by {size} in the last fifth",
        "oscillating": f"{name} keeps swinging by {size} from peak to peak{limit}",
        "outside": f"{name} goes {size} {'above' if amount > 0 else 'below'} its band",
        "unstable": "the loop is at an unstable equilibrium, or on its way there",
        "lagging": f"{name} follows its reference with an error of {size}{limit}",
        "rippling": f"noise moves {name} by {size} from peak to peak{limit}",
        "overshooting": f"{name} overshoots by {amount:.1%} ({allowed:.1%} is allowed)",
        "slow": f"{name} has not come to rest after {when}",
        "noisy": f"noise moves {name} by {size}, as a root mean square{limit}",
        "masked": f"noise could hide an offset of {size} in {name}",
        "unanchored": f"where {name} rests depends on where it starts, by {size}",
        "marginal": "a mode on the unit circle was never set in motion",
        "short": f"there were under {MIN_STEPS} steps, too few to judge",
    }[kind], advice


def named(bench: Bench, start: Start) -> str:
    """A start, so that it can be played again."""
    states, state = bench.plant.description.states, (start.options or {}).get("state")
    if isinstance(simulation := bench.simulation, ServoSimulation):
        servo = simulation.servo
        row = servo.split(simulation.started([start])[0])
        text = listed(states, row.state)
        text = text if start.options else f"reset(seed={start.seed}), which is {text}"
        if servo.declared.moves_the_goal:
            text += f", with {servo.named(row.later_setpoint, row.parameters)}"
        if row.countdown[0] and len(row.setpoint):
            text += f", after a step from {listed(servo.setpoint_names, row.setpoint)}"
        return text
    if state is not None:
        return f"the corner {listed(states, state, most=len(states))}"
    if bench.simulation is None or bench.simulation.has_its_own_reset:
        return f"reset(seed={start.seed})"
    state = bench.plant.start_state(start.seed)[: len(states)]
    return f"reset(seed={start.seed}), which is {listed(states, list(state))}"


def duration(bench: Bench, steps: float) -> str:
    return _time(bench, steps * (bench.plant.description.dt or 1))


def _time(bench: Bench, time: float) -> str:
    return Signal("", "s" if bench.plant.description.dt else "steps").amount(time)


def _passed_limit(bench: Bench, last: np.ndarray) -> str:
    limits, target = bench.plant.description.limits, bench.target
    if (servo := bench.plant.description.servo) and servo.declared.moves_the_goal:
        return "a state passes its limit or overflows"
    if limits is not None and not (target.may_rest_anywhere or target.constant):
        for column, error, low, high in zip(target.columns, last, *limits, strict=False):
            if not low <= (value := column.level + error) <= high and np.isfinite(value):
                limit = column.signal.amount(low if value < low else high)
                return f"{column.signal.name} passes its limit of {limit}"
    return "the episode terminates or overflows"


def _against_an_offset(bench: Bench, outcomes: Outcomes, rest: np.ndarray) -> str:
    target, fit = bench.target, bench.plant.fit
    actions = rest[target.actions]
    margin = 1e-3 * (fit.high - fit.low)
    for i in np.flatnonzero((actions < fit.low + margin) | (actions > fit.high - margin)).tolist():
        signal = target.columns[target.actions][i].signal
        return (
            f"{signal.name} rests at its limit of {signal.amount(actions[i])}, so the actuator is "
            "too weak for this goal, or for this way of getting there."
        )
    if outcomes.good.any() and outcomes.equilibrium is not None and not target.constant:
        return "Other starts reach the goal, so the loop has more than one resting point."
    advice = "Integral action removes an offset."
    if bench.controller.config is not None and bench.controller.regulator is None:
        advice = (
            'A network alone never rests exactly at the goal; train with core="lqr" if you can.'
        )
    if target.is_loaded:
        advice += (
            " Under a load not every state can be at its goal: name those that must as tracked."
        )
    return f"{advice} To accept one, state a steady_state_error."
