"""A training job. It loses no work when it is stopped or started twice, or when some of its models fail."""

import logging
import signal
import statistics
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property

from filelock import FileLock, Timeout

from bvcore.data.dataset import Dataset
from bvcore.errors import BvcoreError, count, duration
from bvcore.files import remove_partial
from bvcore.logs import also_log_to
from bvcore.networks import builder
from bvcore.store import forcing, predictions
from bvcore.store.layout import LOG, Results
from bvcore.store.progress import Progress, clear_progress, model_lock, read_progress, write_progress
from bvcore.study.model import Model, Setup
from bvcore.study.own_code import code_fingerprint
from bvcore.study.plan import Pack
from bvcore.study.run import Run
from bvcore.training import checkpoints
from bvcore.training.group import Way
from bvcore.training.hardware import find_hardware
from bvcore.training.prediction import Predictor
from bvcore.training.recording import DivergedError, record
from bvcore.training.state import State
from bvcore.training.trainer import Trainer
from bvcore.training.ways import choose_way

logger = logging.getLogger(__name__)

LOCK_WAIT_SECONDS = 120  # long enough for a preempted twin to save and leave
_REPORT_SECONDS = 15
_MAX_FAILURES = 3  # of one model in one run, not counting jobs that were stopped


class StoppedError(BvcoreError):
    pass


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Slurm often sends SIGTERM twice, so the handler only takes note."""
    requested = threading.Event()
    stops = [signal.SIGTERM, signal.SIGINT]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # under nohup, a dropped shell must stop nothing
        stops.append(signal.SIGHUP)
    before = {sig: signal.signal(sig, lambda *_: requested.set()) for sig in stops}
    try:
        yield requested
    finally:
        for sig, handler in before.items():
            signal.signal(sig, handler)


def require_same_code(setup: Setup) -> None:
    try:
        builder(setup.arch)  # first, as an edit during a slow import would go unseen
    finally:
        if setup.code and code_fingerprint(setup.arch) != setup.code:
            raise BvcoreError(f"The code of {setup.arch} has changed since this run began. Run again.")


def _progress_line(trainer: Trainer, states: Iterable[State], seconds_per_step: float, to_come: int) -> str:
    setup, epoch = trainer.setup, trainer.step // trainer.setup.steps_per_epoch
    line = f"epoch {epoch}/{setup.recipe.epochs}, {duration(seconds_per_step * (setup.steps - trainer.step))} left"
    losses = [state.loss_sums[epoch - 1] / setup.train_size for state in states if not state.diverged_epoch]
    line += f", loss {statistics.fmean(losses):.4g}" if epoch and losses else ""
    return f"{line}; then {count(to_come, 'more model')}" if to_come else line


class TrainingJob:
    def __init__(self, run: Run, pack: Pack) -> None:
        self._run, self._pack, self._results = run, pack, Results.of(run.study)
        self._failures: dict[Model, str] = {}

    def run(self) -> None:
        """Train the pack's unfinished models. Raises ``BvcoreError``, naming each, if any failed."""
        models = self._pack.models
        if waiting := [model for model in models if self._is_waiting(model)]:
            with _stop_requests() as self._stop, self._noting_failures(waiting):
                self._hardware = find_hardware(self._pack.setup, self._run.device, self._run.study.precision)
                require_same_code(self._pack.setup)
                self._data = Dataset.load(self._results.data(self._pack.setup.data.key))
                if self._pack.setup.must_centre_targets:
                    self._data = replace(self._data, standardize_targets=True)
                way = choose_way(models, self._data, self._hardware, self._results.compiled, self._run.id)
                # Waves are cut from the whole pack, so a resumed job forms the same ones.
                for start in range(0, len(models), way.in_flight):
                    self._to_come = sum(model in waiting for model in models[start + way.in_flight :])
                    self._train_wave([m for m in models[start : start + way.in_flight] if m in waiting], way)
        if self._failures:
            raise BvcoreError("\n".join(f"{self._results.folder(m)}: {cause}" for m, cause in self._failures.items()))

    def _progress(self, model: Model) -> Progress:
        progress = read_progress(self._results.folder(model))
        if progress.run == self._run.id:
            return progress
        return Progress(self._run.id, progress.step, progress.seconds, self._run.device == "cuda")

    def _is_waiting(self, model: Model) -> bool:
        if self._progress(model).hopeless:
            # The job then succeeds, which ends Snakemake's retries; the model's tables fail, and name it.
            logger.warning("Not trying %s again: %s", model.name, self._progress(model).cause)
            return False
        return not predictions.is_finished(self._results, model)

    def _fail(self, model: Model, error: Exception) -> None:
        cause = str(error) if isinstance(error, BvcoreError) else f"{type(error).__name__}: {error}".splitlines()[0]
        logger.error("%s: %s", model.name, cause, extra={"quiet": True})
        self._failures[model] = cause
        progress = self._progress(model)
        progress.cause, progress.stopped = cause, isinstance(error, StoppedError)
        progress.failures += not progress.stopped
        progress.hopeless = isinstance(error, DivergedError) or progress.failures >= _MAX_FAILURES
        write_progress(self._results.folder(model), progress)

    @contextmanager
    def _noting_failures(self, models: Sequence[Model]) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not isinstance(error, BvcoreError):
                logger.exception("Training failed", extra={"quiet": True})
            for model in models:
                if model not in self._failures and self._is_waiting(model):
                    self._fail(model, error)

    def _train_wave(self, models: list[Model], way: Way) -> None:
        if self._stop.is_set():
            self._failures |= dict.fromkeys(models, "stopped before it began.")
            return
        with ExitStack() as stack:
            folders = {}
            for model in models:
                folder = self._results.folder(model)
                try:
                    stack.enter_context(FileLock(model_lock(folder), timeout=LOCK_WAIT_SECONDS))
                except Timeout:
                    self._failures[model] = "another job is training it. Let that one finish."
                    continue
                if self._is_waiting(model):  # the job that held the lock may have finished it
                    folders[model] = folder
                    stack.enter_context(also_log_to(folder / LOG))
                    remove_partial(folder)
            for cohort in checkpoints.resume(folders, self._run.plan.keep_epochs) if folders else ():
                with self._noting_failures(list(cohort)):
                    self._train_cohort(cohort, way)

    def _train_cohort(self, states: dict[Model, State], way: Way) -> None:
        setup, hardware = self._pack.setup, self._hardware
        way = replace(way, fused=min(way.fused, len(states)))
        keep_epochs = set().union(*map(self._epochs_to_keep, states))
        trainer = Trainer(list(states), list(states.values()), self._data, way, hardware)
        name = f"{setup.arch} width {setup.width}"
        start = f"resuming at step {trainer.step:,}" if trainer.step else f"{setup.steps:,} steps"
        where = f"on {hardware.name} in {hardware.precision} ({way})"
        logger.info("%s: %s %s, %s", name, count(len(states), "model"), where, start)

        began = saved = reported = time.monotonic()
        self._saved_step, warmed_up = trainer.step, None
        self._note(states, trainer.step, 0)
        while not trainer.finished:
            trainer.advance()
            if trainer.step / setup.steps_per_epoch in keep_epochs:
                self._keep_logits(trainer, states.values())
            now = time.monotonic()
            if self._stop.is_set():
                self._checkpoint(trainer, states)
                epoch = self._saved_step // setup.steps_per_epoch
                raise StoppedError(f"stopped (time limit, preemption or cancel). It resumes after epoch {epoch}.")
            if now - saved >= 60 * self._run.study.checkpoint_minutes:
                self._checkpoint(trainer, states)
                saved = time.monotonic()
            if not warmed_up:  # the first steps may compile, so they do not foretell the others
                reported, warmed_up = now, (now, trainer.step)
            elif now - reported >= _REPORT_SECONDS:
                reported, seconds_per_step = now, (now - warmed_up[0]) / (trainer.step - warmed_up[1])
                logger.info("%s: %s", name, _progress_line(trainer, states.values(), seconds_per_step, self._to_come))
                self._note(states, trainer.step, (now - saved) / len(states))
        self._checkpoint(trainer, states)
        del trainer
        hardware.reclaim()

        facts = {"device": hardware.name, "precision": hardware.precision, "way": str(way), "packed": len(states)}
        for model, state in self._healthy(states).items():
            with self._noting_failures([model]):
                folder = self._results.folder(model)
                record(folder, model, state, self._data, self._predictor, {"run": self._run.id, **facts})
                forcing.unmark(folder)
                checkpoints.remove(folder)
                clear_progress(folder)
        logger.info("%s: finished in %s", name, duration(time.monotonic() - began), extra={"quiet": True})

    @cached_property
    def _predictor(self) -> Predictor:
        """It counts the whole pack, so a resumed job predicts in the same way."""
        setup, kept = self._pack.setup, self._run.plan.keep_epochs
        tests = sum(1 + len(kept.get(model, ())) for model in self._pack.models)
        examples = len(self._pack.models) * setup.train_size + tests * setup.data.test_size
        return Predictor(setup, self._data.scaling, self._hardware, examples)

    def _epochs_to_keep(self, model: Model) -> set[int]:
        """A forced model also keeps those of the one that it replaces, which another study file may need."""
        wanted = self._run.plan.keep_epochs.get(model, set())
        with suppress(BvcoreError):
            return wanted | predictions.kept_epochs(self._results, model)
        return wanted

    def _keep_logits(self, trainer: Trainer, states: Iterable[State]) -> None:
        trainer.save()
        for state in states:
            epoch = state.step // trainer.setup.steps_per_epoch
            state.kept[epoch] = self._predictor(state.weights, self._data.test_x, state.counters)

    def _healthy(self, states: dict[Model, State]) -> dict[Model, State]:
        for model, state in states.items():
            if state.diverged_epoch and model not in self._failures:
                self._fail(model, DivergedError(state.diverged_epoch))
        return {model: state for model, state in states.items() if model not in self._failures}

    def _note(self, states: dict[Model, State], step: int, unsaved_seconds: float) -> None:
        for model, state in self._healthy(states).items():
            progress = replace(self._progress(model), step=step, seconds=state.seconds + unsaved_seconds, cause="")
            write_progress(self._results.folder(model), progress)

    def _checkpoint(self, trainer: Trainer, states: dict[Model, State]) -> None:
        trainer.save()
        if trainer.step == self._saved_step:
            return
        try:
            for model, state in self._healthy(states).items():
                checkpoints.save(self._results.folder(model), model, state, self._saved_step)
        except BvcoreError as error:  # there may be room again by the time that training ends
            logger.warning("No checkpoint was saved. %s", error)
        else:
            self._saved_step = trainer.step
        if not trainer.finished:
            self._note(states, trainer.step, 0)
