"""From the data that a study names to the checked copies that its jobs read.

Jobs read only those copies, so a run uses the data as it stood at launch and outlives a purge of ``data_dir``.
"""

from pathlib import Path

from bvcore.data import stand_in
from bvcore.data.builtin import load_builtin
from bvcore.data.corruptions import ensure_corruptions
from bvcore.data.dataset import Dataset, Examples
from bvcore.data.fingerprints import describe_data, describe_test_set
from bvcore.data.own import read_own_data, read_own_test_set
from bvcore.errors import BvcoreError
from bvcore.files import is_present
from bvcore.study.catalog import DataFacts
from bvcore.study.plan import Plan
from bvcore.study.schema import OwnTestSet, Study


def read_dataset(study: Study, experiment: str, facts: DataFacts) -> Dataset:
    source = study.experiments[experiment].dataset
    if isinstance(source, str):
        return stand_in.generate(facts) if study.rehearsal else load_builtin(source, study.data_folder, study.mirror)
    dataset = read_own_data(source)
    if describe_data(source, dataset) != facts:
        raise _changed(source.path)
    return dataset


def read_test_set(study: Study, experiment: str, facts: DataFacts, entry: OwnTestSet, copy: Path) -> Examples:
    """``copy`` is where the data set's checked copy lies, once there is one."""
    dataset = Dataset.load(copy) if is_present(copy) else read_dataset(study, experiment, facts)
    return read_own_test_set(entry.path, study.experiments[experiment].dataset, dataset)


def _changed(path: str) -> BvcoreError:
    return BvcoreError(f"{path} has changed since this run began. Run again.")


def prepare(plan: Plan, key: str, target: Path) -> None:
    """Write the checked copy of the data set, or of the user's test set, that ``key`` names."""
    for name, facts in plan.facts.data.items():
        if facts.key == key:
            return read_dataset(plan.study, name, facts).save(target)
        for entry in plan.study.experiments[name].test_sets:
            if isinstance(entry, OwnTestSet) and plan.facts.own_tests[name][entry.name].key == key:
                examples = read_test_set(plan.study, name, facts, entry, target.with_stem(facts.key))
                if describe_test_set(entry, examples).key != key:
                    raise _changed(entry.path)
                return examples.save(target)
    raise BvcoreError(f"The study has no data called {key}.")


def check_corruptions(plan: Plan, key: str) -> None:
    """CIFAR-10-C is too large to copy, so the parts of a test set are checked in each run that evaluates on it."""
    study = plan.study
    if not study.rehearsal:
        ensure_corruptions([part.corruption for part in plan.test_set(key).parts], study.data_folder, study.mirror)
