"""Writes format_1/, the runs that later releases must open: `python -m tests.runs.make_format_1`.

It was run with the release that wrote this format, and must not be run with a later one. If
test_format_1.py fails, the release would fail on users' runs too: migrate them in
slc/runs/config.py.
"""

import json
import shutil
from pathlib import Path

from tests.short_runs import short_run

STORED = Path(__file__).with_name("format_1")
OBS = [[1, 0, 0.5], [0, -1, -4], [-0.6, 0.8, 2]]
WITH_WEIGHTS = {
    "lac_saved": ("lac", {}),
    "latc_saved": ("latc", {"until": "stable"}),
    "sac_saved": ("sac", {"normalize": False}),
    "ppo_saved": ("ppo", {}),
    "ppo_phi_saved": ("ppo_phi", {}),
}
"""These keep their state_dict and Keras weights."""
NAMES = ("latc", "ppo_phi", *WITH_WEIGHTS)

if __name__ == "__main__":
    for name, (algo, keywords) in WITH_WEIGHTS.items():
        run = short_run(algo, hidden_sizes=[8, 8], export=True, out=STORED / name, **keywords)
        for path in (run.dir / ".lock", *(run.dir / "tf2_save").glob("*.pb")):
            path.unlink(missing_ok=True)
        for folder in ("variables", "assets"):
            shutil.rmtree(run.dir / "tf2_save" / folder, ignore_errors=True)
        answers = {"actions": run.agent.act(OBS).tolist(), "values": run.agent.value(OBS).tolist()}
        (STORED / f"{name}.json").write_text(json.dumps(answers) + "\n")
