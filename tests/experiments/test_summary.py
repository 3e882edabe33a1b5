import csv
import json
from pathlib import Path

import numpy as np

from slc.experiments import sweep
from slc.experiments.summary import interquartile_mean


def test_the_interval_covers_the_truth_about_as_often_as_it_says():
    samples = np.random.default_rng(0).normal(size=(300, 20))
    assert (
        0.9 < np.mean([low < 0 < high for _, low, high in map(interquartile_mean, samples)]) < 0.99
    )
    assert interquartile_mean(np.ones(1)) == (1, None, None)


def test_finished_runs_are_summarised_without_training():
    grid = {"algo": "sac", "seed": range(4), "out": "s"}
    outcomes = [(-1000, "not stable", 20), (1, "stable", 0), (3, "stable", 0), (4, "not shown", 0)]
    for run, (score, verdict, ended) in zip(sweep(grid, dry_run=True).runs, outcomes, strict=True):
        run.dir.mkdir(parents=True)
        result = {"score": score, "verdict": verdict, "terminated": ended, "steps": 50}
        (run.dir / "result.json").write_text(json.dumps(result | {"seconds": 2, "log_bytes": 0}))
    assert "2/4 (1 not shown)" in str(sweep(grid))
    (row,) = csv.DictReader(Path("s/summary.csv").read_text().splitlines())
    found = [float(row[key]) for key in ("score_iqm", "terminated", "steps", "seconds", "stable")]
    assert found == [2, 0.25, 50, 2, 2]
    assert float(row["score_low"]) < 2 < float(row["score_high"])
