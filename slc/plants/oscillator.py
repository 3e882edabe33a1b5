"""Rings of genes that repress each other, with the numbers of stable-gym 0.20.7."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from slc.models.graph import apply
from slc.models.model import Model
from slc.models.motion import Motion, shared
from slc.models.program import Program
from slc.models.signals import signals
from slc.plants.base import CostPlant, NoModelError
from slc.plants.description import Description


def _next_levels(levels: list[Any], inputs: list[Any], rates: Iterable[Any]) -> list[Any]:
    """Before noise, and before they are kept from falling below zero."""
    input_gain, mrna_decay, max_transcription, dissociation, protein_decay, translation = rates
    n = len(inputs)
    mrnas, proteins = levels[:n], levels[n:]
    change = [
        max_transcription / (dissociation + proteins[i - 1] ** 2)
        - mrna_decay * mrnas[i]
        + input_gain * u
        for i, u in enumerate(inputs)
    ] + [translation * mrnas[i] - protein_decay * proteins[i] for i in range(n)]
    return [level + step for level, step in zip(levels, change, strict=True)]


class Oscillator(CostPlant):
    """Make the first of three proteins follow a sine. The state is (mRNAs, proteins)."""

    genes = 3
    max_cost = 100.0
    parameter_names = (
        "input_gain",
        "mrna_decay",
        "max_transcription",
        "dissociation",
        "protein_decay",
        "translation",
    )

    def __init__(
        self,
        mrna_decay: float = 0.16,
        max_transcription: float = 1.6,
        dissociation: float = 1.0,
        input_gain: float = 5.0,
        protein_decay: float = 0.06,
        translation: float = 0.16,
        process_noise: float = 0.0,
        reference_mean: float = 8.0,
        reference_amplitude: float = 7.0,
        reference_period: float = 200.0,
    ) -> None:
        n = self.genes
        super().__init__(
            (np.zeros(2 * n), np.full(2 * n, 5.0)), (np.zeros(n), np.ones(n)), 2 * n + 2
        )
        self.mrna_decay, self.max_transcription = mrna_decay, max_transcription
        self.dissociation, self.input_gain = dissociation, input_gain
        self.protein_decay, self.translation = protein_decay, translation
        self.process_noise = process_noise
        self.reference_mean, self.reference_amplitude = reference_mean, reference_amplitude
        self.reference_period = reference_period
        self.states = signals(*(f"{kind}{i + 1}" for kind in "mp" for i in range(n)))

    def advance(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        state = np.array(_next_levels(state.tolist(), action.tolist(), self.parameters.values()))
        if self.process_noise:
            state += self.np_random.uniform(-self.process_noise, self.process_noise, len(state))
        return np.maximum(state, 0.0)

    def judge(self, action: np.ndarray) -> tuple[float, bool]:
        cost = (self.state.item(self.genes) - self._reference()) ** 2
        return cost, cost > self.max_cost

    def observe(self) -> np.ndarray:
        reference = self._reference()
        return np.array([*self.state.tolist(), reference, self.state.item(self.genes) - reference])

    def tracking(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array([self.state[self.genes]]), np.array([self._reference()])

    def _reference(self, step: Any = None, sin: Any = math.sin) -> Any:
        phase = 2 * math.pi * (self.time_step if step is None else step) / self.reference_period
        return self.reference_mean + self.reference_amplitude * sin(phase)

    def describe(self) -> Description:
        return replace(
            super().describe(),
            observations=(*self.states, *signals("reference", "error")),
            tracked=(self.genes,),
            dt=None,
            low=self.start_low,
            high=4 * self.start_high,
            axes=(0, self.genes),
        )

    def start_state(self, seed: int) -> np.ndarray:
        return np.append(super().start_state(seed), 0.0)

    def _model(self) -> Model:
        """Its last state counts the steps, which the reference follows."""
        if self.process_noise:
            raise NoModelError("it has process noise")
        n, box, rates = self.genes, self.envelope(), self.parameters

        def step(x: list[Any], u: list[Any], p: list[Any]) -> list[Any]:
            return [*(apply("maximum", y, 0.0) for y in _next_levels(x[:-1], u, p)), x[-1] + 1]

        def observation(x: list[Any]) -> list[Any]:
            reference = self._reference(x[-1], np.sin)
            return [*x[:-1], reference, x[n] - reference]

        def outcome(before: list[Any], action: list[Any], after: list[Any]) -> list[Any]:
            cost = observation(after)[-1] ** 2
            return [cost, cost / self.max_cost - 1]

        clock = {"limit_low": -np.inf, "limit_high": np.inf, "start_low": 0, "start_high": 0}
        clock["center"] = 0
        envelope = replace(box, **{k: np.append(getattr(box, k), v) for k, v in clock.items()})
        equations = Program.build(step, 2 * n + 1, n, len(rates))
        return Model(
            shared(Motion(equations, {k: float(v) for k, v in rates.items()}, 1.0, True, envelope)),
            Program.build(outcome, 2 * n + 1, n, 2 * n + 1),
            Program.build(observation, 2 * n + 1),
            *(None, None, ()),
            (*self.states, *signals("step")),
            self.inputs,
        )


class OscillatorComplicated(Oscillator):
    """The same with four genes. No cost ends an episode."""

    genes = 4
    max_cost = math.inf
