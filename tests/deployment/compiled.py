"""Exported C, compiled strictly and called from Python; and a controller with a memory."""

import ctypes
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from slc.deployment.exportable import Interface, Port
from slc.deployment.exporting import destination, export

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-Wshadow", "-Wconversion"]


def gcc(*arguments):
    done = subprocess.run(["gcc", *STRICT, *arguments, "-lm"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def address(array):
    return ctypes.c_void_p(array.ctypes.data)


class Compiled:
    """Called as a controller is. `status` is what the last step returned."""

    def __init__(self, source, actions=1, single=False, optimise="-O0"):
        self.name, self.actions = Path(source).stem, actions
        self.real = np.float32 if single else np.float64
        library = Path(source).with_suffix(f".{self.real.__name__}.so").resolve()
        flags = [f"-D{self.name}_SINGLE", "-Wdouble-promotion"] if single else []
        gcc(*flags, optimise, "-shared", "-fPIC", source, "-o", library)
        self.library, self.memory = ctypes.CDLL(library), np.zeros(4096)
        self.reset()

    def reset(self):
        self.library[f"{self.name}_reset"](address(self.memory))

    def __call__(self, observation):
        observation, action = np.array(observation, self.real), np.zeros(self.actions, self.real)
        step = self.library[f"{self.name}_step"]
        self.status = step(address(self.memory), address(observation), address(action))
        return action.astype(float)


@dataclass
class Pi:
    """u = clip(2 e + ∫ 5 e dt) with e = setpoint - speed, whose integral starts at 0.25."""

    interface: Interface = Interface(  # noqa: RUF009
        "Speed loop",
        (Port("speed", "rad/s", -50, 50), Port("setpoint", "rad/s")),
        (Port("voltage", "V", -0.7, 10.1),),
        dt=0.02,
    )
    centre: float = 0.0
    first_memory = np.array([0.25])

    @property
    def law(self):
        return self

    def __call__(self, memory, observation, xp):
        error = observation[:, 1:] - observation[:, :1]
        memory = xp.clip(memory + 5 * 0.02 * error, -0.7, 10.1)
        return memory, xp.clip(2.0 * error + memory, -0.7, 10.1)

    def typical_observations(self, count):
        return self.centre + np.random.default_rng(0).uniform(-1, 1, (count, 2))

    def export(self, path, format=None):
        return export(self, *destination(path, format, None))


PI_OBSERVATIONS = [[0, 1], [0.5, 1], [9, 1], [-9, 1]]
PI_ACTIONS = [[2.35], [1.4], [-0.7], [10.1]]
