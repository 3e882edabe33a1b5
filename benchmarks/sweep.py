"""A sweep of default runs beside the same `slc train` commands in a row; and a sweep of 1,000.

The sweep also scores each run and checks its stability, which the commands do not.
"""

import argparse
import json
import tempfile
from dataclasses import asdict
from pathlib import Path

from benchmarks.timing import command
from slc.experiments import sweep
from slc.experiments.task import RESULT, Result
from slc.training.machine import available_cores


def training(folder: Path, seeds: int, flags: list[str]) -> None:
    listed = ",".join(map(str, range(seeds)))
    swept = command("sweep", "--algo", "latc", "--seed", listed, "--out", folder / "sweep", *flags)
    in_a_row = sum(
        command("train", "latc", "--seed", seed, "--out", folder / f"train_{seed}", *flags)
        for seed in range(seeds)
    )
    print(f"{seeds} slc train commands in a row  {in_a_row:6.1f} s")
    print(f"one sweep on {available_cores()} cores  {swept:6.1f} s")
    print(f"ratio {in_a_row / swept:.2f} (target: 3 on two cores)")


def bookkeeping(folder: Path) -> None:
    """100 variants of 10 seeds. Their results are made up, since only reading them is timed."""
    file = folder / "large.yml"
    sizes, seeds = (" ".join(map(str, range(1, last + 1))) for last in (100, 10))
    file.write_text(f"batch_size: {sizes}\nseed: {seeds}\nout: {json.dumps(str(folder / 'large'))}")
    for run in sweep(file, dry_run=True, quiet=True).runs:
        run.dir.mkdir(parents=True)
        (run.dir / RESULT).write_text(json.dumps(asdict(Result(run.seed, 0, "stable", 1, 1.0))))
    print(f"slc --version (the floor)  {command('--version'):6.1f} s")
    print(f"listing 1,000 runs  {command('sweep', file, '--dry-run'):6.1f} s")
    print(f"summarising 1,000 runs  {command('sweep', file):6.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--backend", default="tf2")
    parser.add_argument("--steps", help="By default, LATC's own.")
    options = parser.parse_args()
    flags = ["--backend", options.backend, *(["--steps", options.steps] if options.steps else [])]
    with tempfile.TemporaryDirectory() as scratch:
        bookkeeping(Path(scratch))
        training(Path(scratch), options.seeds, flags)


if __name__ == "__main__":
    main()
