"""An FMI 2.0 co-simulation unit round a controller's C. FMPy builds and validates it."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import uuid
import warnings
from pathlib import Path

import numpy as np

from slc.deployment.c_export import DOUBLE_TOLERANCE, CSources, prefix_for
from slc.deployment.c_text import distinct, filled, one_line
from slc.deployment.comparing import require_close
from slc.deployment.exportable import Exportable
from slc.errors import ExportError, MissingPackageError

_BUILD = """
import sys
from fmpy.build import build_platform_binary

options = {"CMAKE_C_FLAGS:STRING": "-DDISABLE_PREFIX"}
if sys.platform != "win32":
    options["CMAKE_C_STANDARD_LIBRARIES:STRING"] = "-lm"
build_platform_binary(sys.argv[1], cmake_options=options)
"""


def fmu_of(controller: Exportable, stem: str) -> bytes:
    if importlib.util.find_spec("fmpy") is None:
        raise MissingPackageError("Exporting an FMU needs FMPy.", "fmu")
    with tempfile.TemporaryDirectory() as folder:
        return _packed(CSources(controller, prefix_for(stem)), Path(folder)).read_bytes()


def _packed(code: CSources, folder: Path) -> Path:
    from fmpy.util import create_zip_archive
    from fmpy.validation import validate_fmu

    contents = folder / "contents"
    ports = (*code.interface.observations, *code.interface.actions)
    values = code.values | {
        "variables": distinct(one_line(port.name) for port in ports),
        "start": code.probes[0, 0].tolist(),
    }
    identity = f"{values['hash']}{values['variables']}{values['dt']}"
    values["guid"] = f"{{{uuid.uuid5(uuid.NAMESPACE_OID, identity)}}}"
    files = {f"sources/{name}": text for name, text in code.files().items()}
    files[f"sources/{code.stem}_fmu.c"] = filled("fmu.c", values)
    files["modelDescription.xml"] = filled("modelDescription.xml", values)
    (contents / "sources").mkdir(parents=True)
    for name, text in files.items():
        (contents / name).write_text(text, encoding="utf-8")
    if problem := _build(contents) if code.check() else "there is no C compiler":
        warnings.warn(
            f"This FMU holds sources but no binary, since {problem}. Where it is to run, add one "
            "with `fmpy compile`.",
            stacklevel=1,
        )
    else:
        _require_same_actions(contents, code)
    create_zip_archive(folder / "unit.fmu", contents)
    if problems := validate_fmu(str(folder / "unit.fmu")):
        raise ExportError(f"The FMU is not valid, so it was not kept: {problems[0]}")
    return folder / "unit.fmu"


def _build(contents: Path) -> str | None:
    """What went wrong, if anything. In a process of its own, FMPy's CMake prints nothing here."""
    from cmake import CMAKE_BIN_DIR  # not on the PATH unless the environment was activated

    path = os.pathsep.join([CMAKE_BIN_DIR, os.environ.get("PATH", "")])
    done = subprocess.run(
        [sys.executable, "-P", "-c", _BUILD, contents.resolve()],
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        errors="replace",
    )
    return f"CMake failed ({one_line(done.stderr)[:300]})" if done.returncode else None


def _require_same_actions(contents: Path, code: CSources) -> None:
    import fmpy

    folder, dt = str(contents.resolve()), code.interface.dt or 1.0
    unit = fmpy.instantiate_fmu(folder, fmpy.read_model_description(folder))
    inputs = range(code.probes.shape[-1])
    outputs = range(len(inputs), len(inputs) + code.actions.shape[-1])
    got = np.empty_like(code.actions)
    try:
        for run, step in np.ndindex(got.shape[1], got.shape[0]):
            if step == 0:
                unit.reset()
            unit.setReal(inputs, code.probes[step, run].tolist())
            unit.doStep(step * dt, dt)
            got[step, run] = unit.getReal(outputs)
    finally:
        unit.freeInstance()
    low, high = code.interface.bounds
    require_close("FMU", "actions", got, code.actions, DOUBLE_TOLERANCE * (high - low))
