"""Checkpoints. Each model keeps its last two, so a pack can always go back to a step that all its models saved."""

import logging
import zipfile
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import torch

from bvcore.files import open_result, replacing
from bvcore.store.forcing import forced_by
from bvcore.study.model import Model
from bvcore.training.state import State, initial_state

logger = logging.getLogger(__name__)


def _path(folder: Path, step: int) -> Path:
    return folder / f"checkpoint-{step}.npz"


def _paths(folder: Path) -> list[Path]:
    return list(folder.glob("checkpoint-*.npz"))


def save(folder: Path, model: Model, state: State, previous_step: int) -> None:
    arrays = {
        f"{kind}/{name}": t.numpy() for kind in ("weights", "moments") for name, t in getattr(state, kind).items()
    }
    arrays |= {f"kept/{epoch}": logits for epoch, logits in state.kept.items()}
    arrays |= {f"counters/{path}": value for path, value in state.counters.items()}
    arrays |= {"step": state.step, "loss_sums": state.loss_sums, "seconds": state.seconds}
    arrays |= {"model": model.name, "run": forced_by(folder) or "", "test": model.setup.data.test_fingerprint}
    with replacing(_path(folder, state.step)) as file:  # an .npz has checksums, which torch.load does not verify
        np.savez(file, **arrays)
    remove(folder, keep=(state.step, previous_step))


def remove(folder: Path, keep: tuple[int, ...] = ()) -> None:
    for path in set(_paths(folder)) - {_path(folder, step) for step in keep}:
        path.unlink(missing_ok=True)


def _load(path: Path, model: Model, keep_epochs: Collection[int]) -> State | None:
    raw = open_result(path)
    try:
        with raw, np.lib.npyio.NpzFile(raw) as file:
            if file["model"] != model.name or forced_by(path.parent) not in (None, file["run"].item()):
                return None

            def section(kind: str) -> dict[str, np.ndarray]:
                return {name.partition("/")[2]: file[name] for name in file if name.startswith(f"{kind}/")}

            weights, moments = ({n: torch.from_numpy(a) for n, a in section(k).items()} for k in ("weights", "moments"))
            step, test = int(file["step"]), model.setup.data.test_fingerprint
            is_same_test = file.get("test", test) == test  # one from before 0.13.0 does not say
            kept = {int(epoch): logits for epoch, logits in section("kept").items() if is_same_test}
            if lacking := {epoch for epoch in keep_epochs if epoch * model.setup.steps_per_epoch <= step} - set(kept):
                logger.warning(
                    "Passing over %s, which did not keep epoch %d for these test examples", path, min(lacking)
                )
                return None
            counters = {path: value.item() for path, value in section("counters").items()}
            return State(weights, file["loss_sums"], step, moments, kept, counters, float(file["seconds"]))
    except (OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile) as error:
        logger.warning("Passing over %s, which is damaged (%s)", path, error)
        return None


def resume(folders: Mapping[Model, Path], keep_epochs: Mapping[Model, Collection[int]]) -> list[dict[Model, State]]:
    """The models' states, in cohorts that stand at one step.

    A checkpoint is passed over if it is from before a forcing, or went by one of ``keep_epochs`` without keeping it.
    Models stay together where that costs at most one checkpoint's worth of training, because rounding depends on
    their company.
    """
    options: dict[Model, dict[int, State | None]] = {}
    for model, folder in folders.items():
        paths, wanted = _paths(folder), keep_epochs.get(model, ())
        options[model] = {state.step: state for path in paths if (state := _load(path, model, wanted))}
        if len(paths) < 2 or not options[model]:
            options[model][0] = None
    common = set.intersection(*map(set, options.values()))
    cohorts: dict[int, dict[Model, State]] = defaultdict(dict)
    for model, states in options.items():
        step = max(common or states)
        cohorts[step][model] = states[step] or initial_state(model)
    return list(cohorts.values())
