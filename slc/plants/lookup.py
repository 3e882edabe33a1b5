"""From a plant's name to what makes it: a Gymnasium id, "module:Id" or "module:function"."""

import importlib
import importlib.util
import os
import site
import sys
import sysconfig
import warnings
from inspect import isclass, unwrap
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from slc.errors import PlantError
from slc.plants.adapter import describe


def find_plant(name: str) -> Any:
    """The module's function, class or instance, or else the registry's entry.

    Unlike an id, an entry also works in a worker process.
    """
    module_name, _, own = (part.strip() for part in name.rpartition(":"))
    if module_name == "stable_gym" and _stands_in(own):
        module_name, own = "", f"slc/{own}"
    if not module_name:
        return _registered(name, own)
    module = import_from_working_folder(module_name)
    found = None if own in gym.registry else getattr(module, own, None)
    if not callable(found) and not isinstance(found, gym.Env):
        return _registered(name, own, module)
    if _home(found).partition(".")[0] in sys.stdlib_module_names and _is_installed(found):
        raise PlantError(f"{name} is a part of Python, and makes no plant.")
    return found


def is_safe_to_call(found: Any) -> bool:
    """Whether a file from elsewhere may name it: it is a plant, or a function of the user's own."""
    if isinstance(found, EnvSpec | gym.Env) or (isclass(found) and issubclass(found, gym.Env)):
        return True
    return not _is_installed(found)


def is_installed_place(path: Path) -> bool:
    places = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return any(map(path.is_relative_to, places))


def import_from_working_folder(module: str) -> ModuleType:
    """Import a user's module. An installed command would not look in the current folder."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        importlib.invalidate_caches()
        return importlib.import_module(module_name_of(module))
    except Exception as error:
        problem = f"{error}." if isinstance(error, ModuleNotFoundError) else describe(error)
        raise PlantError(f"Could not import {module!r}: {problem}") from error


def module_name_of(text: str) -> str:
    """People also type a module as its file, such as plants/arm.py."""
    path = Path(text.replace("\\", "/"))
    return ".".join(path.with_suffix("").parts) if path.suffix == ".py" and path.is_file() else text


def _home(function: Any) -> str:
    """The module that defines it."""
    return str(
        getattr(unwrap(getattr(function, "func", function)), "__module__", None) or "builtins"
    )


def _is_installed(function: Any) -> bool:
    home = _home(function)
    file = getattr(sys.modules.get(home), "__file__", None)
    if file is None:
        return home != "__main__"
    return home.partition(".")[0] == "slc" or is_installed_place(Path(file))


def _stands_in(env_id: str) -> bool:
    """Whether a bundled plant replaces stable-gym's: that is absent, or cannot be imported."""
    if importlib.util.find_spec("stable_gym") is None:
        return True
    try:
        import_from_working_folder("stable_gym")
    except PlantError as error:
        if f"slc/{env_id}".lower() not in map(str.lower, gym.registry):
            raise
        warnings.warn(f"{error} The bundled slc/{env_id} stands in.", stacklevel=1)
        return True
    return False


def _registered(name: str, env_id: str, module: ModuleType | None = None) -> EnvSpec:
    """In any letter case. An id without a version stands for the latest."""
    by_version = sorted(gym.registry.values(), key=lambda spec: spec.version or 0)
    known = {spec.id.removesuffix(f"-v{spec.version}").lower(): spec.id for spec in by_version}
    known |= {key.lower(): key for key in gym.registry}
    env_id = env_id if env_id in gym.registry else known.get(env_id.lower(), env_id)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # an error that says the same follows
            return gym.spec(env_id)
    except gym.error.Error as error:
        if ours := known.get(f"slc/{env_id.lower()}"):
            advice = f"Did you mean {ours!r}?"
        elif module is None:
            advice = f"{error} If it is in your own module, give env as 'module:{env_id}'."
        else:
            names = [
                k for k, v in vars(module).items() if callable(v) and _home(v) == module.__name__
            ]
            advice = f"{error} The module's functions and classes: {', '.join(names) or 'none'}."
        raise PlantError(f"Unknown plant {name!r}. {advice}") from None
