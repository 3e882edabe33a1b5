"""Finding the Φ that a user named, or the one that suits their plant."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from slc.algos.ops import numpy_ops
from slc.algos.priors import NAMED, Prior, Quadratic
from slc.errors import SettingsError, unknown
from slc.models.estimator import Estimator
from slc.plants.adapter import AdaptedPlant
from slc.plants.lookup import import_from_working_folder
from slc.plants.pendulum import is_pendulum
from slc.plants.regulation import Lqr, RegulatedPlant
from slc.plants.wrappers import known_plant

CUSTOM = "custom"
"""What config.json holds in place of a Φ that is a user's function."""
_QUADRATIC = ("P", "center", "angles", "on_circle")


def choose_phi(phi: Any, plant: AdaptedPlant, estimator: Estimator | None = None) -> Any:
    """The setting `phi` with nothing left to ask of the plant, tried on its observations."""
    inner = known_plant(plant.env)
    if phi is None:
        phi = _ready_made(plant)
    if isinstance(phi, str) and ":" not in phi:
        phi = phi.strip().lower()
        if phi == "lqr":
            if not isinstance(inner, RegulatedPlant):
                raise SettingsError(
                    f"{plant.name} has no LQR of its own. Pass phi=slc.priors.lqr(A, B, Q, R)."
                )
            phi = inner.lqr().phi
    prior = prior_from(phi)
    prior(_starts(plant, estimator))
    return phi if isinstance(phi, str) and phi in NAMED else prior.function


def _starts(plant: AdaptedPlant, estimator: Estimator | None) -> np.ndarray:
    """A batch whose size is not an observation's, so that a sum over the wrong axis shows."""
    count = 7 if (estimator.view_size if estimator else plant.obs_size) == 8 else 8
    obs = np.array([plant.reset(seed=seed)[0] for seed in range(count)])
    if estimator is None:
        return obs
    return np.asarray(
        estimator.sense(np.tile(estimator.first_memory, (count, 1)), obs, numpy_ops)[1]
    )


def sample_of(
    phi: Any, plant: AdaptedPlant, estimator: Estimator | None = None
) -> dict[str, Any] | None:
    """A few values of a Φ that cannot be stored, to know it by when it is passed again."""
    if stored_phi(phi) != CUSTOM:
        return None
    obs = _starts(plant, estimator)
    return {"observations": obs.tolist(), "values": prior_from(phi)(obs).tolist()}


def require_same_phi(prior: Prior, sample: Mapping[str, Any]) -> None:
    obs, then = np.array(sample["observations"]), np.array(sample["values"])
    now = prior(obs)
    worst = np.argmax(np.abs(now - then))
    if abs(now[worst] - then[worst]) > 1e-5 * np.abs(then).max():
        raise SettingsError(
            f"That phi is not the Φ that this run trained with: at the observation {obs[worst]} "
            f"it gives {now[worst]:.6g}, and the run's gave {then[worst]:.6g}."
        )


def _ready_made(plant: AdaptedPlant) -> str:
    inner = plant.env.unwrapped
    if plant.plant_observation_space == inner.observation_space:
        if is_pendulum(inner):
            return "pendulum_energy"
        if isinstance(inner, RegulatedPlant) and inner.Q is not None:
            return "lqr"
    raise SettingsError(
        f"There is no ready-made Φ for {plant.name}. Pass phi=, a function of a batch of "
        "observations, or use algo='ppo' with the plant's own reward."
    )


def prior_from(phi: Any) -> Prior:
    """From a name, "module:function", a function, or a stored quadratic form."""
    if isinstance(phi, Mapping) and "P" in phi:
        return Prior(Quadratic(**{key: phi[key] for key in _QUADRATIC if key in phi}))
    if callable(phi):
        return Prior(phi.phi if isinstance(phi, Lqr) else phi)
    if isinstance(phi, str) and ":" in phi:
        module_name, _, name = phi.partition(":")
        module = import_from_working_folder(module_name)
        if not callable(getattr(module, name, None)):
            raise unknown(f"function in {module_name}", name, dir(module))
        return Prior(getattr(module, name))
    if isinstance(phi, str) and phi in NAMED:
        return Prior(NAMED[phi])
    raise unknown("phi", phi, [*NAMED, "lqr"])


def stored_phi(phi: Any) -> Any:
    """What config.json keeps of it."""
    if isinstance(phi, Quadratic):
        angles = {"angles": list(phi.angles), "on_circle": phi.on_circle} if phi.angles else {}
        return {"P": phi.P.tolist(), "center": phi.center.tolist(), **angles}
    if callable(phi):
        return next((name for name, function in NAMED.items() if function is phi), CUSTOM)
    return phi
