import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import slc
from slc.runs.progress import read_progress

SCRIPT = Path(__file__).parents[2] / "examples" / "paper_study.py"


def test_the_study_writes_its_tables_and_figures(monkeypatch):
    flags = ["--backend", "pytorch", "--seed", "0", "--steps", "2048"]
    monkeypatch.setattr(sys, "argv", [str(SCRIPT), *flags])
    study = runpy.run_path(str(SCRIPT), run_name="__main__")
    rows = [line.split(" | ") for line in Path("study/tables.md").read_text("utf-8").splitlines()]
    cells = {row[0].strip("| "): row[1:] for row in rows}
    (structured,) = Path("study").glob("ppo_phi-*/seed_0")
    loss = read_progress(structured)[0]["AverageLossV"]
    assert float(cells["Overall mean"][1]) == pytest.approx(loss, rel=0.01)
    # V - Φ is f, so B's distance from Φ is the size of f.
    residual = slc.load(structured).value_parts(study["GRID"]).residual
    distance = float(cells["MSE(V, Φ) on the state grid"][1])
    assert distance == pytest.approx(np.mean(residual**2), rel=0.01)
    for name in ("learning_curves", "heatmaps"):
        assert Path(f"study/{name}.png").read_bytes().startswith(b"\x89PNG")
