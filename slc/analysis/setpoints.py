"""The loop at rest in each declared case: the setpoints' range, and the parameters' corners."""

import math
from collections.abc import Iterator

import numpy as np

from slc.analysis.bench import Bench
from slc.analysis.equilibrium import Equilibrium
from slc.analysis.outcomes import Outcomes
from slc.analysis.reasons import duration, named
from slc.analysis.verdict import NOT_SHOWN, NOT_STABLE, STABLE, Finding
from slc.models.servo import ServoModel
from slc.training.episodes import Start


def rests(bench: Bench) -> dict[str, Equilibrium | None]:
    """By the case's name. It is empty unless the plant has cases and the loop can be linearised."""
    servo, loop = bench.plant.description.servo, bench.loop
    if servo is None or loop is None or not servo.declared.moves_the_goal:
        return {}
    cases, n = servo.cases(5), len(servo.states)
    starts = [
        Start(0, servo.options(*case) | {"state": target[:n], "action": target[n:]})
        for *case, target in zip(*cases, servo.targets(*cases), strict=True)
    ]
    actions = np.array([start.options["action"] for start in starts if start.options])
    rows = loop.settled(loop.simulation.started(starts), actions)
    names = (servo.named(*case) for case in zip(*cases, strict=True))
    return dict(zip(names, map(loop.rest_near, rows), strict=True))


def step_starts(servo: ServoModel, seeds: range) -> tuple[list[Start], list[Start]]:
    """Episodes that rest for `max_steps`, and then meet a step: of the setpoints, or of a load.

    A setpoint moves by half its range. A load is an uncertain parameter that moves the steady
    state, and it goes from its nominal value to one end of its range.
    """
    drawn = servo.draw(np.array([np.random.default_rng(s).random(servo.draws) for s in seeds]))
    (low, high), n, nominal = servo.declared.setpoint_range, len(servo.states), servo.steady.nominal
    ends = [
        nominal + shift
        for shift in np.vstack([*map(np.diag, servo.declared.parameter_range - nominal)])
    ]
    steps, loads = list[Start](), list[Start]()
    for i, (seed, setpoint, values) in enumerate(
        zip(seeds, drawn.setpoint, drawn.parameters, strict=True)
    ):
        rest, usual, *loaded = servo.targets(
            np.tile(setpoint, (len(ends) + 2, 1)), np.array([values, nominal, *ends])
        )
        later = setpoint + (high - low) * np.where(2 * setpoint < low + high, 0.5, -0.5)
        felt = [
            end
            for end, at in zip(ends, loaded, strict=True)
            if np.abs((at - usual) / servo.steady.sizes).max() > 1e-6
        ]
        kinds = [(steps, rest, values, later, values)] * bool((high > low).any())
        kinds += [(loads, usual, nominal, setpoint, felt[i % len(felt)])] if felt else []
        for starts, point, before, *after in kinds:
            change = servo.options(*after) | {"at": servo.max_steps}
            first = {"state": point[:n], "action": point[n:], "change": change}
            starts.append(Start(seed, servo.options(setpoint, before) | first))
    return steps, loads


def worst_case(bench: Bench, outcomes: Outcomes) -> Iterator[Finding]:
    servo = bench.plant.description.servo
    if servo is None or not servo.declared.moves_the_goal:
        return
    if outcomes.good.all():
        dearest = named(bench, outcomes.starts[int(outcomes.total_cost.argmax())])
        yield Finding(
            None,
            f"The worst case for the cost, {outcomes.total_cost.max():.4g}, starts from {dearest}.",
        )
    found = rests(bench) if bench.criteria.use_eigenvalues else {}
    for name in [name for name, rest in found.items() if rest is None][:1]:
        yield Finding(NOT_SHOWN, f"No equilibrium of the loop was found with {name}.")
    if loops := {name: rest.closed for name, rest in found.items() if rest}:
        name = max(loops, key=lambda name: loops[name].spectral_radius)
        worst, stable = loops[name], sum(loop.time_constant < math.inf for loop in loops.values())
        text = (
            f"The loop is locally stable in {stable} of {len(found)} cases of setpoints and "
            f"parameters. The worst case is {name}, with a largest modulus of "
            f"{worst.spectral_radius:.6g}"
        )
        if worst.time_constant < math.inf:
            slowest = duration(bench, worst.time_constant)
            yield Finding(STABLE, f"{text} and a time constant of {slowest}.")
        else:
            yield Finding(NOT_STABLE if worst.unstable else None, f"{text}.")
