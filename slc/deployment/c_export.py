"""A controller as C files: a header, the code, and a self-test with recorded vectors."""

import re
import shutil
import subprocess
import tempfile
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from slc.algos.controller import ControlLaw
from slc.algos.ops import Arithmetic, Array
from slc.algos.scaling import float32_bounds
from slc.deployment import comparing
from slc.deployment.c_function import CFunction, c_function
from slc.deployment.c_text import filled, identifier
from slc.deployment.exportable import Exportable
from slc.errors import ExportError
from slc.models.estimator import Servo

DOUBLE_TOLERANCE = 1e-9
"""Of the action range."""
_SHIPPED_VECTORS = 32


def law_in_c(law: ControlLaw, observations: int) -> CFunction:
    def control(memory: Array, observation: Array, xp: Arithmetic) -> dict[str, Array]:
        return dict(zip(("next", "action"), law(memory, observation, xp), strict=True))

    return c_function(control, {"memory": len(law.first_memory), "observation": observations})


def controller_hash(law: ControlLaw, observations: int) -> str:
    """A digest of every operation and constant of the law, and of its first memory."""
    return law_in_c(law, observations).digest(law.first_memory)


def prefix_for(stem: str) -> str:
    """What the C names begin with."""
    name = identifier(stem) or "controller"
    return f"controller_{name}" if name[0].isdigit() else name


class CSources:
    """The files `stem`.h, `stem`.c and `stem`_selftest.c."""

    def __init__(self, controller: Exportable, stem: str) -> None:
        if controller.law is None:
            raise ExportError(
                "A custom network is code of its framework, so slc cannot write it as C. "
                "Export it to that framework's formats."
            )
        if re.search(r"""["'\\]|\?\?|^math$""", stem) or not stem.isprintable():
            raise ExportError(f"C cannot include a header named {stem + '.h'!r}. Rename it.")
        self.law, self.interface, self.stem = controller.law, controller.interface, stem
        self.probes = comparing.probes_for(controller)
        self.actions = comparing.actions_of(self.law, self.probes)
        in_single = comparing.actions_of(self.law, self.probes.astype(np.float32))
        self.single_error = comparing.share_off(in_single, self.actions, self.interface)

    @cached_property
    def values(self) -> dict[str, Any]:
        """What the templates show."""
        interface, prefix, error = self.interface, prefix_for(self.stem), self.single_error
        (low, high), size = interface.bounds, len(interface.observations)
        single = max(comparing.FLOAT32_TOLERANCE, 4 * error) * (high - low)
        return vars(interface) | {
            "stem": self.stem,
            "p": prefix,
            "version": metadata.version("slc-rl"),
            "law": (code := law_in_c(self.law, size)),
            "hash": code.digest(self.law.first_memory),
            "first_memory": self.law.first_memory.tolist(),
            "remembers_action": isinstance(self.law, Servo),
            "rest": interface.resting_action.tolist(),
            "bounds": [
                (f"#ifdef {prefix}_SINGLE", *float32_bounds(low, high)),
                ("#else", low, high),
            ],
            "too_coarse": f"{error:.1%}" if error > comparing.TOO_COARSE else "",
            "tolerances": {
                "single": single + comparing.float32_slack(interface),
                "double": DOUBLE_TOLERANCE * (high - low),
            },
        }

    def files(self, vectors: int = _SHIPPED_VECTORS) -> dict[str, str]:
        """The text of each file, by its name."""
        steps, runs, _ = self.probes.shape
        chosen = np.unique(np.linspace(0, runs - 1, vectors // steps).round().astype(int))
        recorded = {
            "runs": len(chosen),
            "steps": steps,
            "test_observations": self.probes[:, chosen].swapaxes(0, 1).ravel(),
            "test_actions": self.actions[:, chosen].swapaxes(0, 1).ravel(),
        }
        return {
            f"{self.stem}.h": filled("controller.h", self.values),
            f"{self.stem}.c": filled("controller.c", self.values),
            f"{self.stem}_selftest.c": filled("selftest.c", self.values | recorded),
        }

    def check(self) -> bool:
        """Run the self-test on every probe, in each precision. False if there is no compiler."""
        prefix, files = self.values["p"], self.files(comparing.PROBES)
        for flags in [[]] if self.values["too_coarse"] else [[], [f"-D{prefix}_SINGLE"]]:
            if problem := _build_and_run(files, [f"-D{prefix}_TEST_MAIN", *flags]):
                if _build_and_run({"empty.c": "#include <math.h>\nint main(void) {}\n"}, []):
                    return False
                raise ExportError(f"The C code {problem}, so it was not kept.")
        return True


def _build_and_run(files: dict[str, str], flags: list[str]) -> str | None:
    """What went wrong, if anything."""
    compiler = next(filter(None, map(shutil.which, ("cc", "gcc", "clang"))), "cc")
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        sources = [Path(folder, name) for name in files if name.endswith(".c")]
        program = Path(folder, "program.exe")
        command: list[str | Path] = [compiler, "-std=c99", *flags, *sources, "-o", program, "-lm"]
        try:
            built = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if built.returncode:
                return f"did not compile ({built.stderr.strip()[:400]})"
            failed = subprocess.run([program]).returncode
        except OSError as error:
            return f"could not be run ({error})"
    return "gave other actions than the controller" if failed else None
