"""Writes format_1/, runs that later releases must open: `python -m tests.runs.make_format_1`.

Once a release has written this format, never run it again. If test_format_1.py fails then, the
release would fail on users' runs too: add a new setting to `ADDED_SETTINGS` in slc/runs/config.py,
and for any other change raise `FORMAT` and go on reading this one.
"""

import json
import shutil
from pathlib import Path

from tests.short_runs import short_run

STORED = Path(__file__).with_name("format_1")
ALGORITHMS = ("latc", "ppo_phi")
OBS = [[1, 0, 0.5], [0, -1, -4], [-0.6, 0.8, 2]]

if __name__ == "__main__":
    shutil.rmtree(STORED, ignore_errors=True)
    for algo in ALGORITHMS:
        run = short_run(algo, "pytorch", hidden_sizes=[8, 8], out=STORED / algo)
        shutil.rmtree(run.dir / "torch_save")
        (run.dir / ".lock").unlink(missing_ok=True)
        answers = {"actions": run.agent.act(OBS).tolist(), "values": run.agent.value(OBS).tolist()}
        (STORED / f"{algo}.json").write_text(json.dumps(answers) + "\n")
