"""Rings of genes that repress each other, with the numbers of stable-gym 0.20.7."""

import math

import numpy as np

from slc.plants.base import CostPlant


class Oscillator(CostPlant):
    """Make the first of three proteins follow a sine. The state is (mRNAs, proteins)."""

    genes = 3
    max_cost = 100.0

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

    def advance(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        levels, n = state.tolist(), self.genes
        mrnas, proteins = levels[:n], levels[n:]
        change = [
            self.max_transcription / (self.dissociation + proteins[i - 1] ** 2)
            - self.mrna_decay * mrnas[i]
            + self.input_gain * u
            for i, u in enumerate(action.tolist())
        ] + [self.translation * mrnas[i] - self.protein_decay * proteins[i] for i in range(n)]
        state = state + change
        if self.process_noise:
            state += self.np_random.uniform(-self.process_noise, self.process_noise, 2 * n)
        return np.maximum(state, 0.0)

    def judge(self, action: np.ndarray) -> tuple[float, bool]:
        cost = (self.state.item(self.genes) - self._reference()) ** 2
        return cost, cost > self.max_cost

    def observe(self) -> np.ndarray:
        reference = self._reference()
        return np.array([*self.state.tolist(), reference, self.state.item(self.genes) - reference])

    def tracking(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array([self.state[self.genes]]), np.array([self._reference()])

    def _reference(self) -> float:
        phase = 2 * math.pi * self.time_step / self.reference_period
        return self.reference_mean + self.reference_amplitude * math.sin(phase)


class OscillatorComplicated(Oscillator):
    """The same with four genes. No cost ends an episode."""

    genes = 4
    max_cost = math.inf
