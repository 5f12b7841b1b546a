"""Where a study stands, model by model. Reads only, so it can be asked while the workflow runs."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

from bvcore.errors import BvcoreError
from bvcore.store import predictions
from bvcore.store.layout import LOG, Results
from bvcore.store.progress import is_held, model_lock, read_progress
from bvcore.study.model import Model
from bvcore.study.run import Run

State = Literal["done", "running", "failed", "waiting"]
STATES: tuple[State, ...] = get_args(State)


class Standing(NamedTuple):
    state: State
    seconds: float = 0.0
    on_gpu: bool = False
    detail: str = ""


def standing(run: Run, model: Model) -> Standing:
    results = Results.of(run.study)
    folder = results.folder(model)
    progress = read_progress(folder)
    spent = (progress.seconds, progress.on_gpu)
    epoch = f"epoch {progress.step // model.setup.steps_per_epoch}/{model.setup.recipe.epochs}"
    if progress.run and not progress.cause and is_held(model_lock(folder)):
        return Standing("running", *spent, f"{folder}: {epoch}")
    if predictions.is_finished(results, model):
        try:
            facts = predictions.attributes(results, model)
        except BvcoreError as error:
            return Standing("failed", detail=str(error))
        return Standing("done", facts["seconds"], facts["device"] != "cpu")
    if not progress.run:
        return Standing("waiting")
    cause = progress.cause or f"killed without notice at {epoch}, as by a memory limit or a lost node. It will resume."
    return Standing("failed", *spent, f"{folder}: {cause}\n  log: {folder / LOG}")


def standings(run: Run) -> dict[Model, Standing]:
    return {model: standing(run, model) for model in run.plan.models(run.study.selected)}


def by_width(run: Run, found: dict[Model, Standing]) -> Iterator[tuple[str, int, list[Standing]]]:
    for name in run.study.selected:
        for width in run.study.experiments[name].widths:
            points = run.plan.points_at(name, width)
            yield name, width, [found[m] for m in dict.fromkeys(m for p in points for m in p.models + p.replicates)]


def hours_spent(found: list[Standing]) -> str:
    gpu, cpu = (sum(s.seconds for s in found if s.on_gpu == on_gpu) / 3600 for on_gpu in (True, False))
    return f"{gpu:,.2f} GPU hours" + (f" and {cpu:,.3f} CPU hours" if cpu else "")
