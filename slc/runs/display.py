"""What a run shows: a progress bar on a terminal, and plain lines anywhere else."""

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from slc.runs.config import Config
from slc.runs.history import Row
from slc.runs.printing import printable
from slc.training.homecoming import Trial

_CORES: dict[str | None, str] = {
    "lqr": "Core: the plant's LQR. The network learns a correction that is zero near the goal.",
    "goal": "Core: no LQR, only the goal's own action. The network's output is zero at the goal.",
    None: "Core: none. The policy is a plain network.",
}


def comparison_text(ours: Trial, bare: Trial, name: str) -> str:
    """Costs compare only on starts that both finish, since a failure cuts its sum short."""

    def outcome(trial: Trial) -> str:
        failed = f" and {trial.failed.mean():.1%} fail" * bool(trial.failed.any())
        return f"{trial.home.mean():.1%} come home{failed}"

    text = f"Of {len(ours.cost)} starts, {outcome(ours)}; with the {name} alone, {outcome(bare)}."
    both = ~(ours.failed | bare.failed)
    if not both.any():
        return text
    where = "" if both.all() else f" On the {both.sum()} that neither fails, the"
    costs = f"is {ours.cost[both].mean():.5g}, against {bare.cost[both].mean():.5g}"
    return f"{text}{where or ' The'} mean cost {costs}."


def score_text(row: Row, config: Config) -> str:
    kind = "cost" if config.cost_sign > 0 else "return"
    for column, label in (("AverageTestEpRet", "test"), ("AverageEpRet", "training")):
        if not math.isnan(row[column]):
            failures = row["TestTerminated"]
            return f"{label} {kind} {row[column]:.5g}" + (
                f", {failures:.0f} ended early" if failures > 0 else ""
            )
    return "no episode has ended"


class Display:
    def __init__(self, config: Config) -> None:
        from rich import progress  # slow to import, and only training shows it
        from rich.console import Console

        self.config, quiet = config, config.settings.quiet
        self.console = Console(
            quiet=quiet, markup=False, highlight=False, soft_wrap=True, emoji=False
        )
        terminal = self.console.is_terminal and not self.console.is_dumb_terminal
        self.live = not quiet and (terminal or self.console.is_jupyter)
        self.bar = progress.Progress(
            progress.BarColumn(bar_width=24),
            progress.TextColumn("{task.completed:,}/{task.total:,} steps"),
            progress.TimeRemainingColumn(compact=True, elapsed_when_finished=True),
            progress.TextColumn("{task.description}", style="bold", markup=False),
            console=self.console,
            refresh_per_second=5,
        )

    def waiting(self, text: str) -> AbstractContextManager[Any]:
        """A spinner, which leaves no trace."""
        return self.console.status(text) if self.live else nullcontext()

    @contextmanager
    def training(self, first_step: int) -> Iterator[None]:
        config, total = self.config, self.config.settings.steps
        what = (
            f"{config.algorithm.name} on {config.plant_name} "
            f"with {config.backend}, seed {config.settings.seed}"
        )
        if first_step >= total:
            self.say(f"This run has taken its {total:,} steps. Raise `steps` to train it further.")
        elif first_step:
            self.say(f"Resuming {what}, from step {first_step:,}")
        else:
            self.say(f"Training {what}")
        for line in (*config.notes, _CORES[config.settings.core]):
            self.say(line)
        self.task = self.bar.add_task("", total=total, completed=first_step)
        with self.bar if self.live and first_step < total else nullcontext():
            yield

    def say(self, text: str) -> None:
        self.console.print(printable(text, self.console.encoding))

    def step(self, steps: int) -> None:
        self.bar.update(self.task, completed=steps)

    def epoch(self, row: Row) -> None:
        score = score_text(row, self.config)
        self.bar.update(self.task, description=score)
        if not self.live:
            steps = f"{row['TotalEnvInteracts']:,.0f}/{self.config.settings.steps:,} steps"
            self.say(f"epoch {row['Epoch']:.0f}  {steps}  {row['Time']:.1f} s  {score}")

    def summary(
        self,
        rows: Sequence[Row],
        kept_epoch: int,
        compared: tuple[Trial, Trial] | None,
        folder: Path,
    ) -> None:
        for last in rows[-1:]:
            self.say(f"Trained for {last['TotalEnvInteracts']:,.0f} steps in {last['Time']:.1f} s.")
        for kept in (row for row in rows if row["Epoch"] == kept_epoch):
            which = "last policy" if kept is rows[-1] else f"policy of epoch {kept_epoch}"
            self.say(f"Kept the {which}: {score_text(kept, self.config)}.")
        if compared is not None:
            name = "LQR" if self.config.settings.core == "lqr" else "goal's action"
            if not kept_epoch:
                is_bare = (compared[0].cost == compared[1].cost).all()
                first = f"bare {name}" if is_bare else "policy that the run began with"
                self.say(
                    f"Kept the {first}: no learned policy cost clearly less and brought as many "
                    "starts home." + " More steps may find one." * (not compared[0].home.all())
                )
            self.say(comparison_text(*compared, name))
        self.say(f"Run folder: {folder}")
