"""From study files to a ``Run`` that has been checked in full."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from bvcore.errors import BvcoreError
from bvcore.run.cost import measured_pace
from bvcore.run.gpus import local_gpus
from bvcore.store.layout import REHEARSAL, SNAPSHOT, Results
from bvcore.study import outputs, rehearsal
from bvcore.study.catalog import DATASETS
from bvcore.study.own_code import code_fingerprint
from bvcore.study.plan import Facts, check_size
from bvcore.study.reading import DEFAULT_STUDY, read_study
from bvcore.study.run import Run
from bvcore.study.schema import OwnTestSet, Study


@contextmanager
def _blaming(setting: str) -> Iterator[None]:
    try:
        yield
    except BvcoreError as error:
        raise BvcoreError(f"{setting}: {error}") from None


def _facts(study: Study) -> Facts:
    facts, results = Facts({}), Results.of(study)
    cache = results.cache / "fingerprints"
    for name, experiment in study.experiments.items():
        source = experiment.dataset
        own_tests = [entry for entry in experiment.test_sets if isinstance(entry, OwnTestSet)]
        if own_tests or not isinstance(source, str):
            from bvcore.data import fingerprints, sources  # slow to import, and most studies do without
        with _blaming(f"experiments.{name}.dataset"):
            if isinstance(source, str):
                data = rehearsal.stand_in(source) if study.rehearsal else DATASETS[source]
            else:
                data = fingerprints.own_data_facts(source, cache)
        facts.data[name], facts.own_tests[name] = data, {}
        with _blaming(f"experiments.{name}.test_sets"):
            for entry in own_tests:
                read = partial(sources.read_test_set, study, name, data, entry, results.data(data.key))
                facts.own_tests[name][entry.name] = fingerprints.own_test_facts(entry, data, read, cache)
        with _blaming(f"experiments.{name}.arch"):
            facts.code.update({arch: code_fingerprint(arch, cache) for arch in experiment.arch if ":" in arch})
    return facts


def _relative(path: Path) -> Path:
    """So that a copy of the folder reads its own study file. A shell may have come here through a link."""
    spellings = (path, path.parent.resolve() / path.name)
    return next((each.relative_to(Path.cwd()) for each in spellings if each.is_relative_to(Path.cwd())), path)


def _require_linked_folders(results: Results) -> None:
    """Or every model would be trained again, where a disk is only not mounted."""
    for folder in (results.root, results.models):
        if folder.is_symlink() and not folder.exists():
            raise BvcoreError(
                f"{folder} links to {folder.readlink()}, which is missing. Restore that folder or, to train every "
                "model again, create it."
            )


def open_run(files: Sequence[Path], overrides: Mapping[str, Any] | None = None, cluster: bool = False) -> Run:
    files = [_relative(Path(file)) for file in files]
    study = read_study(files, overrides)
    with _blaming(", ".join(map(str, files))):
        check_size(study)
        study = rehearsal.shrunken(study) if study.rehearsal else study
        _require_linked_folders(Results.of(study))
        wants_gpu = study.device == "cuda" or (study.device == "auto" and (cluster or local_gpus()))
        run = Run(
            id=f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}",
            files=list(map(str, files)),
            overrides=dict(overrides or {}),
            study=study,
            facts=_facts(study),
            device="cuda" if wants_gpu else "cpu",
            cluster=cluster,
        )
        outputs.views(run.plan)  # expands the study, and so checks the rest of it
    run.pace = measured_pace(run)
    return run


def reopen_last_run(cluster: bool = False) -> Run:
    """The study files of the last run in this folder, as they are now; or else the default one."""
    snapshots = [path for results in (Results(), Results(REHEARSAL)) for path in results.runs.glob(f"*/{SNAPSHOT}")]
    if not snapshots:
        return open_run([DEFAULT_STUDY], cluster=cluster)
    last = Run.load(max(snapshots, key=lambda path: path.stat().st_mtime))
    return open_run(list(map(Path, last.files)), last.overrides, cluster or last.cluster)
