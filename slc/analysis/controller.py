"""The one kind of thing that analysis takes, whether it was an agent, an LQR or a function."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from slc.agents.agent import Agent
from slc.algos.controller import ControlLaw
from slc.algos.networks import is_silent
from slc.algos.regulator import Regulator
from slc.errors import PlantError, SettingsError
from slc.models.estimator import Control, Servo
from slc.plants.adapter import AdaptedPlant
from slc.plants.regulation import Lqr
from slc.plants.source import PlantSource
from slc.runs.config import Config
from slc.runs.resolving import require_same_spaces
from slc.training.episodes import Memoryless, PlainController
from slc.training.homecoming import STARTS

_OF_A_VIEW = "The controller has a memory, so no function of one observation measures the loop"


@dataclass(frozen=True)
class Candidate:
    """A candidate Lyapunov function, on rows of flat observations."""

    name: str
    function: Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Controller:
    """A controller, with what it knows of its plant and of itself."""

    acts: ControlLaw | PlainController
    """What plays the episodes, in NumPy."""
    law: ControlLaw | None = None
    """The same over any `xp`. A custom network and a plain function have none."""
    regulator: Regulator | None = None
    """The linear feedback that it equals near its goal, if that is known."""
    env: Any = None
    config: Config | None = None
    """Of the run that trained it."""
    candidate: Candidate | None = None
    why_no_candidate: str = ""
    name: str = "function"
    kind: str = "Python code"
    """What it is, in a phrase."""
    folder: Path | None = None
    """Of the run that ended on it."""

    def source(self, env: Any = None) -> PlantSource:
        """The plant that was asked for, or else the controller's own, as that was made."""
        env = self.env if env is None else env
        if self.config is not None:
            return self.config.plant_source(env)
        if env is None:
            raise SettingsError("This controller does not know its plant. Pass env.")
        return PlantSource(env)

    @contextmanager
    def plant(self, env: Any = None) -> Iterator[AdaptedPlant]:
        """One such plant, which is known to fit the controller. It is closed afterwards."""
        with closing(self.source(env).make()) as plant:
            if self.config is not None:
                require_same_spaces(self.config, plant)
            elif isinstance(self.law, Servo):
                _require_same_sizes(
                    self.law.estimator.typical.shape[1], self.law.estimator.low, plant
                )
            elif (lqr := self.regulator) is not None:
                _require_same_sizes(len(lqr.goal) + len(lqr.angles) * lqr.on_circle, lqr.low, plant)
            yield plant

    @property
    def opt_type(self) -> str | None:
        return None if self.config is None else self.config.settings.opt_type

    def refuse_used_seeds(self, seeds: range) -> None:
        if self.config is None or self.config.settings.seed is None:
            return
        first, count = (
            self.config.first_seed("test"),
            max(3 * self.config.settings.num_test_episodes, STARTS),
        )
        if max(seeds.start, first) < min(seeds.stop, first + count):
            raise SettingsError(
                "These seeds include the test episodes that picked this policy, so they cannot "
                "also certify it. Choose another seed."
            )


Controllable = Controller | Agent | Lqr | Callable[[Any], Any]


def as_controller(given: Controllable) -> Controller:
    if isinstance(given, Controller):
        return given
    given = given.source if isinstance(given, Control) else given
    if isinstance(given, Agent):
        name = given.config.algorithm.name
        return replace(_of_agent(given), name=name, kind=_kind_of(given), folder=given.folder)
    if isinstance(given, Lqr):
        law, kind = given.law, "the LQR of the linearised plant"
        lqr = Controller(law, law, env=given.plant, name="LQR", kind=kind)
        if not isinstance(law, Regulator):
            return replace(lqr, why_no_candidate=_OF_A_VIEW)
        return replace(lqr, regulator=law, candidate=Candidate("the LQR's cost-to-go", given.phi))
    if not callable(given):
        raise SettingsError(
            "Expected an agent, or a function from an observation to an action, "
            f"not a {type(given).__name__}. A run's agent is run.agent, or slc.load(folder)."
        )
    name = str(getattr(given, "__name__", type(given).__name__))
    return Controller(PlainController(given), name=name.replace("<lambda>", "function"))


def _kind_of(agent: Agent) -> str:
    algorithm = agent.config.algorithm.name
    if agent.regulator is None:
        return f"a network, trained with {algorithm}"
    if is_silent(agent.weights):
        return f"the LQR alone, which {algorithm} did not improve on"
    return f"the LQR, with a correction trained with {algorithm}"


def _of_agent(agent: Agent) -> Controller:
    config, candidate, why = agent.config, None, ""
    if config.estimator and agent.law:
        return Controller(agent.law, agent.law, None, agent.env, config, None, _OF_A_VIEW)
    if config.settings.is_lyapunov:
        candidate = Candidate(f"the critic {config.algorithm.critics[0]}", agent.flat_value)
    elif agent.prior is not None:
        candidate = Candidate("Φ", agent.prior)
    elif config.algorithm.has_prior:
        why = "The run's custom Φ was not passed again as phi"
    elif config.settings.opt_type == "maximize":
        why = 'A critic trained with opt_type="maximize" is no Lyapunov function'
    acts = agent.law or Memoryless(agent.policy)
    return Controller(acts, agent.law, agent.regulator, agent.env, config, candidate, why)


def _require_same_sizes(readings: int, low: np.ndarray, plant: AdaptedPlant) -> None:
    actions = len(low)
    if (readings, actions) != (plant.obs_size, len(plant.fit.low)):
        raise PlantError(
            f"This LQR takes {readings} observation(s) and gives {actions} action(s), but "
            f"{plant.name} has {plant.obs_size} and {len(plant.fit.low)}."
        )
