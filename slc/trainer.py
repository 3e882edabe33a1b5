"""Running a job in its folder: epochs, test episodes, logs, checkpoints and stopping safely."""

import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from slc.agent import Agent
from slc.algos.scaling import Scaling, network_obs, plant_action
from slc.errors import (
    DivergenceError,
    Interrupted,
    NetworkError,
    PlantError,
    RunFolderError,
    SettingsError,
)
from slc.exporting import save_in_run
from slc.job import Job, assemble
from slc.plants.adapter import AdaptedPlant
from slc.plants.fleet import Solo, launch
from slc.plants.phi import CUSTOM, stored_phi
from slc.plants.source import PlantSource
from slc.runs import progress
from slc.runs.checkpoint import Checkpoints
from slc.runs.config import write_config
from slc.runs.display import Display
from slc.runs.folder import discard
from slc.runs.tensorboard import TensorBoardLog
from slc.training.collector import NegativeCostError
from slc.training.episodes import MAX_PLANTS, Evaluation, play
from slc.training.epoch_log import epoch_row
from slc.training.experience import Experience
from slc.training.interruption import StopRequest

Callback = Callable[[dict[str, float], Agent], Any]


@dataclass(frozen=True)
class Run:
    """A finished run. `history` holds the columns of progress.csv."""

    dir: Path
    agent: Agent
    history: dict[str, np.ndarray] = field(repr=False)
    replay_buffer: Experience = field(repr=False)


class Trainer:
    """Opens the plants on `stack`, which closes them."""

    def __init__(
        self,
        job: Job,
        source: PlantSource,
        plant: AdaptedPlant,
        stack: ExitStack,
        start: Agent | None = None,
    ) -> None:
        self.job, self.settings = job, job.config.settings
        settings = self.settings
        self.plant = plant
        count, in_workers = settings.num_envs, settings.vectorization_mode == "async"
        self.test_plants = source.copies(max(min(settings.num_test_episodes, MAX_PLANTS), 2), plant)
        for test_plant in self.test_plants[1:]:
            stack.callback(test_plant.close)
        self.shares_plant = len(self.test_plants) == 1
        """Whether there is only one plant, so that test episodes cut a training episode short."""
        if self.shares_plant and (count > 1 or in_workers):
            raise PlantError(
                "Several plants, or one in a worker, cannot be made from one instance. "
                "Pass an id, or a function that makes a new plant at each call."
            )
        fleet = (
            Solo(plant)
            if self.shares_plant
            else stack.enter_context(closing(launch(source, count, in_workers)))
        )
        self.loop, self.update = assemble(job, fleet, plant.max_steps, start)
        self.rows: list[progress.Row] = []
        self.best: dict[str, Any] | None = None
        self.seconds = 0.0
        if settings.use_tensorboard:
            self.tensorboard = stack.enter_context(closing(TensorBoardLog()))
        self._started: float | None = None

    def begin(self, folder: Path) -> None:
        """Start a run. config.json comes after the first checkpoint, so a run always loads."""
        self.folder, self.checkpoints = folder, Checkpoints(folder, self.loop.collector.experience)
        self._save()
        self._write_files()

    def carry_on(self, folder: Path) -> None:
        """Go back to the folder's checkpoint."""
        self.folder, self.checkpoints = folder, Checkpoints(folder, self.loop.collector.experience)
        tree = self.checkpoints.restore()
        if self.settings.steps < self.loop.steps - self.settings.num_envs + 1:
            raise SettingsError(
                f"steps is the new total, and {folder} has already taken {self.loop.steps:,}."
            )
        self.loop.networks.flat(
            tree["agent"]["weights"]
        )  # checks a custom class, and sets its buffers
        self.loop.restore(tree["loop"])
        self.best = tree["agent"] if tree["agent"]["rank"] is not None else None
        self.seconds = tree["seconds"]
        self.rows = progress.read_progress(folder, tree["rows"]) if tree["rows"] else []
        self._write_files()

    def train(self, callbacks: Sequence[Callback]) -> Run:
        """Train to the last step, or until a callback returns True."""
        self._started = time.perf_counter() - self.seconds
        with StopRequest() as stop, Display(self.job.config, self.folder) as display:
            if not self.plant.has_time_limit:
                display.say(
                    f"Episodes are cut at {self.plant.max_steps:,} steps; max_ep_len changes that."
                )
            try:
                self._epochs(callbacks, display, stop)
            except DivergenceError as error:
                raise DivergenceError(
                    f"{error} The last good checkpoint is in {self.folder}."
                ) from None
            except (PlantError, NetworkError) as error:
                if isinstance(error, NegativeCostError) and not self.rows:
                    discard(self.folder)
                    raise
                self._save()
                place = f"That was at step {self.loop.steps + 1:,} of the run."
                raise type(error)(f"{error}\n{place} {self._how_to_resume()}") from error.__cause__
            except KeyboardInterrupt:
                if stop.insisted:
                    raise Interrupted("Stopped at once. The last checkpoint stands.") from None
                stop.set()
            self._save()
            if stop.is_set():
                message = f"Stopped at step {self.loop.steps:,}. {self._how_to_resume()}"
                raise Interrupted(message, stop.signal_number)
        kept = self.best or self._policy()
        agent = self._agent(kept)
        save_in_run(agent, self.folder)
        if self.rows:
            display.summary(
                self.rows[-1],
                next((r for r in self.rows if r["Epoch"] == kept["epoch"]), self.rows[-1]),
            )
        return Run(
            self.folder, agent, progress.as_columns(self.rows), self.loop.collector.experience
        )

    def _epochs(self, callbacks: Sequence[Callback], display: Display, stop: StopRequest) -> None:
        settings, loop = self.settings, self.loop
        logged = self.rows[-1]["TotalEnvInteracts"] if self.rows else 0
        while logged < settings.steps:
            epoch_end = min(
                int(logged // settings.steps_per_epoch + 1) * settings.steps_per_epoch,
                settings.steps,
            )
            while loop.steps < epoch_end and not stop.is_set():
                loop.advance(epoch_end, stop)
                display.step(loop.steps)
            if stop.is_set():
                return
            row, logged = self._log_epoch(), loop.steps
            display.epoch(row)
            if len(self.rows) % settings.save_freq == 0:
                self._save()
            if callbacks and self._ask(callbacks, row):
                return

    def _ask(self, callbacks: Sequence[Callback], row: progress.Row) -> bool:
        agent = self._agent(self._policy())
        answers = [callback(dict(row), agent) for callback in callbacks]
        if self.shares_plant:
            self.loop.collector.restart()  # a callback may have stepped it
        finished = any(isinstance(answer, bool | np.bool_) and answer for answer in answers)
        if finished:
            self.best = None  # the run ends on the policy that the callback saw
        return finished

    def _log_epoch(self) -> progress.Row:
        test = self._test()
        row = self._row(test)
        progress.append_progress(self.folder, self.columns, row)
        self.rows.append(row)
        if self.settings.use_tensorboard:
            self.tensorboard.add(row)
        self.loop.collector.tally.ended, self.loop.counters.blocks = [], []
        if test is not None and self.settings.keep_best:
            failures = test.terminated.sum() if self.settings.termination == "failure" else 0
            rank = [int(failures), float(self.job.config.cost_sign * test.returns.mean())]
            if self.best is None or rank <= self.best["rank"]:
                self.best = self._policy() | {"rank": rank}
        return row

    def _row(self, test: Evaluation | None) -> progress.Row:
        epoch = self.rows[-1]["Epoch"] + 1 if self.rows else 1
        return {
            "Epoch": epoch,
            **epoch_row(self.loop, self.update.METRICS, test),
            "Time": round(self._elapsed(), 3),
        }

    def _test(self) -> Evaluation | None:
        """The same starts in every epoch, so that the scores compare."""
        if not self.settings.num_test_episodes:
            return None
        if self.shares_plant:
            self.loop.collector.restart()
        actor, scaling = self.loop.networks.actor(self.loop.state["actor"]), self.loop.scaling
        first = self.job.first_seed(1)
        seeds = range(first, first + self.settings.num_test_episodes)
        episodes = play(
            lambda obs: plant_action(scaling, actor(network_obs(scaling, obs), None)),
            self.test_plants,
            seeds,
        )
        return Evaluation.of(episodes)

    def _policy(self) -> dict[str, Any]:
        """The present weights and scaling, as the checkpoint keeps an agent."""
        return {
            "weights": self.loop.networks.named(self.loop.state),
            "scaling": asdict(self.loop.scaling),
            "epoch": self.rows[-1]["Epoch"] if self.rows else 0,
            "rank": None,
        }

    def _agent(self, policy: dict[str, Any]) -> Agent:
        job, scaling = self.job, Scaling(**policy["scaling"])
        return Agent(
            job.config,
            policy["weights"],
            scaling,
            job.config.backend,
            job.env,
            job.prior,
            job.custom,
        )

    def _elapsed(self) -> float:
        return self.seconds if self._started is None else time.perf_counter() - self._started

    def _save(self) -> None:
        tree = {
            "agent": self.best or self._policy(),
            "loop": self.loop.snapshot(),
            "steps": self.loop.steps,
            "rows": len(self.rows),
            "seconds": self._elapsed(),
        }
        try:
            self.checkpoints.save(tree)
        except OSError as error:
            raise RunFolderError(
                f"Could not write a checkpoint in {self.folder}: {error}. The previous one stands."
            ) from error

    def _write_files(self) -> None:
        self.columns = list(self._row(None))
        write_config(self.folder, self.job.config)
        progress.write_progress(self.folder, self.columns, self.rows)
        if self.settings.use_tensorboard:
            self.tensorboard.open(self.folder, self.rows)

    def _how_to_resume(self) -> str:
        job = self.job
        again = ["env=..."] * (job.config.env is None) + ["actor_critic=..."] * (
            job.custom is not None
        )
        again += ["phi=..."] * (job.prior is not None and stored_phi(job.prior.function) == CUSTOM)
        how = (
            f"slc.resume({str(self.folder)!r}, {', '.join(again)})"
            if again
            else f"slc resume {shlex.quote(str(self.folder))}"
        )
        return f"Progress is saved. To resume: {how}"
