"""Studies whose jobs stay at work until the test lets them go."""

import shutil
from pathlib import Path

from tests.study_folder import TABLE, StudyFolder, assert_same_logits, wait_until

HELD = {"arch": "slow_network:build", "widths": [4], "training": {"epochs": 400}}
TOP = {"device": "cpu", "models_per_job": 1}


def write(study, **settings):
    shutil.copy(Path(__file__).with_name("slow_network.py"), study.path)
    return study.write(TOP, **HELD | settings)


def start(study, *arguments, running=1, **settings):
    """The controller, once that many models are training."""
    (study.path / "hold").touch()
    controller = write(study, **settings).start(*study.command(TABLE, *arguments))
    wait_until(lambda: len(study.files("progress.json")) >= running or controller.poll() is not None, 300)
    assert controller.poll() is None, output(study)
    return controller


def release(study):
    (study.path / "hold").unlink()


def output(study):
    return (study.path / "background.log").read_text()


def logs(study):
    return "".join(path.read_text() for path in study.files("train.log"))


def assert_as_if_undisturbed(study, **settings):
    calm = write(StudyFolder(study.path.with_name("undisturbed")), **settings).finish()
    assert_same_logits(study.logits(), calm.logits())
    assert study.table().equals(calm.table())
