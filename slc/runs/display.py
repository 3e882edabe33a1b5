"""What a run shows: a progress bar on a terminal, and plain lines anywhere else."""

import math
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from slc.runs.config import Config
from slc.runs.progress import Row


def score_text(row: Row) -> str:
    for column, label in (("AverageTestEpRet", "test return"), ("AverageEpRet", "training return")):
        if not math.isnan(row[column]):
            failures = row["TestTerminated"]
            return f"{label} {row[column]:.5g}" + (
                f", {failures:.0f} ended early" if failures > 0 else ""
            )
    return "no episode has ended"


class Display:
    def __init__(self, config: Config, folder: Path) -> None:
        from rich import progress  # slow to import, and only training shows it
        from rich.console import Console

        self.config, self.folder = config, folder
        self.console = Console(
            quiet=config.settings.quiet, markup=False, highlight=False, soft_wrap=True, emoji=False
        )
        self.live = self.console.is_terminal or self.console.is_jupyter
        self.bar = progress.Progress(
            progress.BarColumn(bar_width=24),
            progress.TextColumn("{task.completed:,}/{task.total:,} steps"),
            progress.TimeRemainingColumn(compact=True, elapsed_when_finished=True),
            progress.TextColumn("{task.description}", style="bold", markup=False),
            console=self.console,
            disable=not self.live or config.settings.quiet,
            refresh_per_second=5,
        )
        self.task = self.bar.add_task("", total=config.settings.steps)

    def __enter__(self) -> Self:
        config = self.config
        self.say(
            f"Training {config.algorithm.name} on {config.plant_name} "
            f"with {config.backend}, seed {config.settings.seed}"
        )
        self.bar.start()
        return self

    def __exit__(self, kind: Any, error: Any, trace: TracebackType | None) -> None:
        if not self.bar.disable:
            self.bar.stop()

    def say(self, text: str) -> None:
        self.console.print(text)

    def step(self, steps: int) -> None:
        self.bar.update(self.task, completed=steps)

    def epoch(self, row: Row) -> None:
        self.bar.update(self.task, description=score_text(row))
        if not self.live:
            steps = f"{row['TotalEnvInteracts']:,.0f}/{self.config.settings.steps:,} steps"
            self.say(f"epoch {row['Epoch']:.0f}  {steps}  {row['Time']:.1f} s  {score_text(row)}")

    def summary(self, last: Row, kept: Row) -> None:
        self.say(f"Trained for {last['TotalEnvInteracts']:,.0f} steps in {last['Time']:.1f} s.")
        which = (
            "the last policy"
            if kept is last
            else f"the best policy, from epoch {kept['Epoch']:.0f}"
        )
        self.say(f"Kept {which}: {score_text(kept)}.")
        self.say(f"Run folder: {self.folder}")
