"""Kill a training run again and again with SIGKILL, and check what is left each time.

After each kill the folder must load and resume, and progress.csv must hold each epoch once and
whole. Epochs end with episodes, so in the end the run must equal one that was never stopped.
"""

import argparse
import csv
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import slc

EPOCH = 50
# So little training between saves that much of the time goes to saving. The buffer wraps around.
SETTINGS = {
    "steps": 90_000,
    "steps_per_epoch": EPOCH,
    "max_ep_len": EPOCH,
    "update_every": EPOCH,
    "steps_per_update": 1,
    "start_steps": 0,
    "update_after": 0,
    "replay_size": 300,
    "num_test_episodes": 1,
    "seed": 0,
}


def is_saving(folder: Path) -> bool:
    return any(folder.rglob(".partial-*"))


def kill_once(folder: Path, command: list[str], delay: float, in_a_save: bool) -> None:
    root = {"PYTHONPATH": str(Path(slc.__file__).parents[1])}
    with subprocess.Popen(
        [sys.executable, "-m", "slc", *command], stdout=subprocess.PIPE, env=os.environ | root
    ) as child:
        try:
            began = any(line.startswith(b"epoch") for line in child.stdout)
            assert began, "the run did not go on"
            time.sleep(delay)
            while in_a_save and child.poll() is None and not is_saving(folder):
                pass
        finally:
            child.kill()
    assert child.returncode == -9, "the run ended before it was killed"


def logged_epochs(folder: Path) -> int:
    text = (folder / "progress.csv").read_text()
    header, *rows = csv.reader(text.splitlines())
    assert text.endswith("\n"), "a torn row"
    assert all(len(row) == len(header) for row in rows), "a torn row"
    expected = [[str(n), str(n * EPOCH)] for n in range(1, len(rows) + 1)]
    assert [row[:2] for row in rows] == expected, "a repeated or missing row"
    return len(rows)


def survive(kills: int, backend: str, parent: Path) -> tuple[int, int]:
    """Returns how many of the kills cut a save short, and the steps taken in all."""
    folder, rng, in_saves = parent / "killed", random.Random(0), 0
    flags = [f"--{name}={value}" for name, value in SETTINGS.items()]
    command = ["train", "latc", "--backend", backend, "--out", str(folder), *flags]
    for kill in range(kills):
        kill_once(folder, command, rng.uniform(0, 0.05), in_a_save=kill % 2 == 0)
        in_saves += is_saving(folder)
        assert np.isfinite(slc.load(folder).act([1.0, 0.0, 0.0])).all()
        last = logged_epochs(folder) + 1
        command = ["resume", str(folder)]

    ending = {"callback": lambda metrics, _: metrics["Epoch"] == last, "quiet": True}
    resumed = slc.resume(folder, **ending)
    unbroken = slc.run("latc", backend, out=parent / "unbroken", **SETTINGS, **ending)
    assert logged_epochs(folder) == last
    np.testing.assert_equal(resumed.agent.weights, unbroken.agent.weights)
    np.testing.assert_equal(resumed.history | {"Time": 0}, unbroken.history | {"Time": 0})
    return in_saves, last * EPOCH


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--backend", default="pytorch")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as parent:
        in_saves, steps = survive(options.kills, options.backend, Path(parent))
    print(f"{options.kills} kills, {in_saves} of them during a save: all loaded and resumed.")
    print(f"After {steps:,} steps, weights and history equal those of an unbroken run.")


if __name__ == "__main__":
    main()
