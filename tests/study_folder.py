"""A study folder, driven as a user drives it."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import yaml
from filelock import FileLock

from bvcore.files import digest
from bvcore.run.opening import open_run

CHECKOUT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
TABLE = "results/main/decomposition.csv"
TINY = {"dataset": "digits", "arch": "mlp", "widths": [2], "splits": 2, "seeds": 1, "training": {"epochs": 2}}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def _heed_signals():
    """Tests that run in the background, or under nohup, would pass on that these are ignored."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


class StudyFolder:
    def __init__(self, path, snakefile=CHECKOUT / "Snakefile"):
        self.path, self.snakefile = path, snakefile
        self.env = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": ""}
        (path / "config").mkdir(parents=True, exist_ok=True)

    def write(self, top=None, others=None, **settings):
        """A study with the experiment ``main``, which is tiny unless ``settings`` say otherwise."""
        experiments = {"main": TINY | settings, **{name: TINY | own for name, own in (others or {}).items()}}
        content = yaml.safe_dump({**(top or {}), "experiments": experiments}, sort_keys=False, allow_unicode=True)
        (self.path / "config/config.yaml").write_text(content, encoding="utf-8")
        return self

    def open(self, **options):
        with contextlib.chdir(self.path):
            return open_run([Path("config/config.yaml")], **options)

    def start(self, *command):
        """In the background, and in a process group of its own. Its output goes to ``background.log``."""
        with (self.path / "background.log").open("a") as log:
            options = {"stdout": log, "stderr": log, "start_new_session": True, "preexec_fn": _heed_signals}
            return subprocess.Popen(list(map(str, command)), cwd=self.path, env=self.env, **options)

    def call(self, *command, fails=False):
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.path,
            env=self.env,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=900,
        )
        assert bool(done.returncode) == fails, done.stdout
        assert "Traceback" not in done.stdout, done.stdout
        return done.stdout

    def command(self, *arguments):
        return ["snakemake", *arguments, "--snakefile", self.snakefile]

    def snakemake(self, *arguments, fails=False):
        return self.call(*self.command(*arguments), fails=fails)

    def finish(self):
        """Bring a new study to its table. Of all tests that begin alike, the first runs it and the others copy it."""
        first = Path(os.environ["FINISHED_STUDIES"], digest((self.path / "config/config.yaml").read_text("utf-8")))
        with FileLock(f"{first}.lock"):
            if first.exists():
                shutil.copytree(first, self.path, dirs_exist_ok=True)
            else:
                self.snakemake(TABLE)
                shutil.copytree(self.path, first)
        return self

    def trains(self, *arguments):
        """Run Snakemake, and return the folders of the models that it wrote."""
        before = self.stamps()
        self.output = self.snakemake(*arguments)
        after = self.stamps()
        assert set(before) <= set(after), "a finished model was lost"
        return sorted(name for name in after if after[name] != before.get(name))

    def files(self, name="predictions.h5"):
        return sorted((self.path / "results/models").rglob(name))

    def stamps(self):
        return {str(path.parent.relative_to(self.path)): path.stat().st_mtime_ns for path in self.files()}

    def logits(self):
        found = {}
        for path in self.files():
            with h5py.File(path) as file:
                found[file.attrs["model"]] = file["test/logits"][:]
        return found

    def table(self, path=TABLE):
        return pd.read_csv(self.path / path)

    def has(self, path):
        return (self.path / path).exists()


def assert_same_logits(ours, theirs):
    assert ours
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name], err_msg=name)
