"""Running a job epoch by epoch, and stopping it safely."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from slc.agents.agent import Agent
from slc.agents.result import Run
from slc.agents.saving import save_in_run
from slc.algos.scaling import Scaling
from slc.api.assembly import Job, assemble
from slc.errors import DivergenceError, Interrupted, NetworkError, PlantError, SettingsError
from slc.plants.adapter import AdaptedPlant
from slc.plants.phi import CUSTOM, stored_phi
from slc.plants.source import PlantSource
from slc.plants.vector import Fleet, Solo, launch
from slc.runs import progress
from slc.runs.checkpoint import understood
from slc.runs.display import Display
from slc.runs.folder import discard
from slc.runs.record import Record
from slc.runs.tensorboard import TensorBoardLog
from slc.training.collector import NegativeCostError
from slc.training.episodes import MAX_PLANTS
from slc.training.epoch_log import epoch_row
from slc.training.interruption import StopRequest
from slc.training.selection import Candidate, CoreSelection, Selection
from slc.training.servos import ServoSelection

Callback = Callable[[dict[str, float], Agent], Any]


class Trainer:
    """Opens the plants on `stack`, which closes them. Call `begin` or `carry_on`, then `train`."""

    def __init__(
        self,
        job: Job,
        source: PlantSource,
        plant: AdaptedPlant,
        stack: ExitStack,
        start: Agent | None = None,
    ) -> None:
        self.job, self.settings, self.plant = job, job.config.settings, plant
        self.display = Display(job.config)
        self.tensorboard = (
            stack.enter_context(closing(TensorBoardLog()))
            if self.settings.use_tensorboard
            else None
        )
        tested = source.copies(max(min(self.settings.num_test_episodes, MAX_PLANTS), 2), plant)
        for copy in tested[1:]:
            stack.callback(copy.close)
        self.shares_plant = len(tested) == 1
        """Whether there is only one plant, so that test episodes cut a training episode short."""
        with self.display.waiting(f"Starting {job.config.backend}"):
            self.loop, self.update = assemble(
                job, plant, partial(self._fleet, source, stack), start
            )
        kind: Callable[..., Selection] = Selection if job.config.core is None else CoreSelection
        if job.config.estimator:
            kind = partial(ServoSelection, estimator=job.config.estimator)
        self.selection = kind(self.loop, tested, job.config.first_seed("test"))

    def begin(self, folder: Path) -> None:
        """Start a run. config.json comes after the first checkpoint, so a run always loads."""
        self.record = Record(folder, self.loop.experience, self.tensorboard)
        self.selection.begin()
        self._save()
        self._open()

    def carry_on(self, folder: Path) -> None:
        """Go back to the folder's checkpoint."""
        self.record = Record(folder, self.loop.experience, self.tensorboard)
        with understood(folder):
            tree = self.record.restore()
            # This checks the weights against a custom class, and sets its buffers.
            self.loop.networks.flat(tree["agent"]["weights"])
            self.loop.restore(tree["loop"])
            self.selection.restore(tree["agent"])
        if self.settings.steps <= self.loop.steps - self.loop.stride:
            raise SettingsError(
                f"steps is the new total, and {folder} has already taken {self.loop.steps:,}."
            )
        self._open()

    def train(self, callbacks: Sequence[Callback], until: Callback | None = None) -> Run:
        """Train to the last step, or until a callback returns True.

        The callbacks see the latest policy, and `until` the one that the run would keep.
        """
        self.until = until
        record, display = self.record, self.display
        with StopRequest() as stop, display.training(self.loop.steps):
            self.stop = stop
            if not self.plant.has_time_limit:
                display.say(
                    f"Episodes are cut at {self.plant.max_steps:,} steps; max_ep_len changes that."
                )
            self._train_or_stop(callbacks, stop)
        if not self.loop.state["count"]:
            display.say("The run ended before its first update, so the policy learned nothing.")
        kept = self.selection.kept(record.epoch)
        agent = self._agent(kept)
        agent.folder = record.folder.absolute()
        with display.waiting("Saving the model"):
            save_in_run(agent, record.folder)
        display.summary(record.rows, kept["epoch"], self.selection.comparison(), record.folder)
        history = progress.as_columns(record.rows)
        return Run(record.folder, agent, history, self.loop.experience)

    def kept_agent(self, epoch: int = 0) -> Agent:
        """The policy that the run would end on now."""
        return self._agent(self.selection.kept(epoch))

    def _fleet(self, source: PlantSource, stack: ExitStack) -> Fleet:
        count, in_workers = self.settings.num_envs, self.settings.vectorization_mode == "async"
        if not self.shares_plant:
            return stack.enter_context(closing(launch(source, count, in_workers)))
        if count > 1 or in_workers:
            raise PlantError(
                "Several plants, or one in a worker, cannot be made from one instance. "
                "Pass an id, or a function that makes a new plant at each call."
            )
        return Solo(self.plant)

    def _train_or_stop(self, callbacks: Sequence[Callback], stop: StopRequest) -> None:
        """However the epochs end, leave a checkpoint that is whole and say what became of it."""
        folder = self.record.folder
        try:
            self._epochs(callbacks, stop)
        except (DivergenceError, NetworkError) as error:
            # These break off a block of updates, so the loop is in no state to be saved.
            message = f"{error}\nThe last good checkpoint is in {folder}."
            raise type(error)(message) from error.__cause__
        except PlantError as error:
            if isinstance(error, NegativeCostError) and not self.record.epoch:
                discard(folder)
                raise
            self._save()
            place = f"That was at step {self.loop.steps + 1:,} of the run."
            raise type(error)(f"{error}\n{place} {self._how_to_resume()}") from error.__cause__
        except KeyboardInterrupt:
            if stop.insisted:
                message = f"Stopped at once. The last checkpoint in {folder} stands."
                raise Interrupted(message, stop.signal_number) from None
            stop.set()
        self._save()
        if stop.is_set():
            message = f"Stopped at step {self.loop.steps:,}. {self._how_to_resume()}"
            raise Interrupted(message, stop.signal_number)

    def _epochs(self, callbacks: Sequence[Callback], stop: StopRequest) -> None:
        settings, loop, record = self.settings, self.loop, self.record
        every = settings.steps_per_epoch
        while record.logged_steps < settings.steps and not loop.finished:
            end = min((record.logged_steps // every + 1) * every, settings.steps)
            # A run that stopped at an epoch's last step may still owe that step's updates.
            while not stop.is_set() and (loop.steps < end or loop.steps >= loop.due()):
                loop.advance(max(end, loop.steps), stop)
                self.display.step(loop.steps)
            if stop.is_set():
                return
            row = self._end_epoch()
            if (callbacks and self._ask(callbacks, row)) or self._is_good_enough(row):
                return

    def _end_epoch(self) -> progress.Row:
        loop, record = self.loop, self.record
        if self.shares_plant and self.settings.num_test_episodes:
            loop.restart()
        test = self.selection.test()
        row = record.log(epoch_row(loop, self.update.METRICS, test))
        loop.next_epoch()
        self.selection.consider(test, record.epoch)
        if record.epoch % self.settings.save_freq == 0:
            with record.unless_held():
                self._save()
        self.display.epoch(row)
        return row

    def _ask(self, callbacks: Sequence[Callback], row: progress.Row) -> bool:
        agent = self._agent(self.selection.latest(self.record.epoch))
        answers = [callback(dict(row), agent) for callback in callbacks]
        if self.shares_plant:
            self.loop.restart()  # a callback may have stepped it
        finished = any(isinstance(answer, bool | np.bool_) and answer for answer in answers)
        if finished:
            self.selection.best = None  # the run ends on the policy that the callback saw
        return finished

    def _is_good_enough(self, row: progress.Row) -> bool:
        if self.until is None:
            return False
        answer = self.until(dict(row), self.kept_agent(self.record.epoch))
        if self.shares_plant:
            self.loop.restart()
        return bool(answer)

    def _agent(self, policy: Candidate) -> Agent:
        job, weights, scaling = self.job, policy["weights"], Scaling(**policy["scaling"])
        config = job.config
        return Agent(config, weights, scaling, config.backend, job.env, job.prior, job.custom)

    def _open(self) -> None:
        self.record.open(self.job.config, list(epoch_row(self.loop, self.update.METRICS, None)))

    def _save(self) -> None:
        kept = self.selection.kept(self.record.epoch)
        self.record.save(self.loop.steps, {"agent": kept, "loop": self.loop.snapshot()})

    def _how_to_resume(self) -> str:
        job, folder = self.job, str(self.record.folder)
        needed = {
            "env": job.config.env is None,
            "actor_critic": job.custom is not None,
            "phi": job.prior is not None and stored_phi(job.prior.function) == CUSTOM,
        }
        again = "".join(f", {name}=..." for name, lost in needed.items() if lost)
        how = f"slc.resume({folder!r}{again})" if again else f"slc resume {shlex.quote(folder)}"
        return f"Progress is saved. To resume: {how}"
