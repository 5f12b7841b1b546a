"""Facts about a user's data. They are cached, so that a launch need not read the data again."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bvcore import __version__
from bvcore.data.array_files import linked_files
from bvcore.data.dataset import Dataset, Examples
from bvcore.data.image_folder import image_files
from bvcore.data.own import read_own_data
from bvcore.data.scaling import far_from_zero, off_centre
from bvcore.files import digest, read_notes, write_notes
from bvcore.study.catalog import DataFacts
from bvcore.study.model import TestPart
from bvcore.study.schema import OwnData, OwnTestSet


def _fingerprint(examples: Examples, *more: Any) -> str:
    arrays = (examples.x, examples.y)
    return digest([[a.shape, a.dtype.str, hashlib.sha256(a.data).hexdigest()] for a in arrays] + list(more))


def describe_data(spec: OwnData, data: Dataset) -> DataFacts:
    scaled = "inputs and targets" if data.standardize_targets else bool(spec.standardize)
    may_centre = spec.standardize is True and not data.class_names.size and not data.standardize_targets
    return DataFacts(
        name=f"data-{_fingerprint(Examples(data.train_x, data.train_y), scaled)}",
        pool_size=len(data.train_y),
        test_size=len(data.test_y),
        input_shape=data.train_x.shape[1:],
        num_outputs=len(data.class_names) or data.train_y.shape[1],
        regression=not data.class_names.size,
        test_fingerprint=_fingerprint(data.test, data.class_names.tolist()),
        far_from_zero=data.train_x.ndim == 4 and far_from_zero(data.train_x),
        standardized_targets=data.standardize_targets,
        off_centre_targets=may_centre and off_centre(data.train_y),
        bytes_per_number=data.train_x.itemsize,
    )


def describe_test_set(entry: OwnTestSet, examples: Examples) -> TestPart:
    return TestPart(entry.name, f"{entry.name}-{_fingerprint(examples)}", len(examples.y))


def source_files(location: str) -> list[Path]:
    """Empty after a purge of scratch space, which may leave the folders."""
    path = Path(location).expanduser()
    return image_files(path) if path.is_dir() else sorted(linked_files(path)) if path.exists() else []


def _cached(location: str, settings: Any, cache: Path, describe: Callable[[], Any]) -> dict[str, Any]:
    files, known = source_files(location), read_notes(note := cache / f"{digest([location, settings])}.json")
    if known and not files:  # the models and the prepared copy still stand
        return known["facts"]
    states = [(str(f), s.st_size, s.st_mtime_ns, s.st_ctime_ns) for f in files for s in [f.stat()]]
    stamp = digest([__version__, states])  # another release may read the same files differently
    if known.get("stamp") != stamp:
        known = {"stamp": stamp, "facts": asdict(describe())}
        write_notes(note, known)
    return known["facts"]


def own_data_facts(spec: OwnData, cache: Path) -> DataFacts:
    facts = _cached(spec.path, spec.model_dump(), cache, lambda: describe_data(spec, read_own_data(spec)))
    return DataFacts(**{**facts, "input_shape": tuple(facts["input_shape"])})


def own_test_facts(entry: OwnTestSet, data: DataFacts, read: Callable[[], Examples], cache: Path) -> TestPart:
    return TestPart(**_cached(entry.path, [entry.name, data.key], cache, lambda: describe_test_set(entry, read())))
