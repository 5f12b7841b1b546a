"""Keeps a second controller out, and sees to the jobs and files that a killed one left behind."""

import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from filelock import BaseFileLock, FileLock, Timeout

from bvcore.errors import BvcoreError, count
from bvcore.files import remove_partial
from bvcore.run.slurm_queue import own_jobs
from bvcore.store import forcing
from bvcore.store.layout import Results
from bvcore.store.progress import is_held


def take_control(results: Results) -> BaseFileLock:
    """Held until the process ends. Unlike Snakemake's own lock, it never needs ``--unlock``."""
    lock = FileLock(results.runs / ".controller.lock")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        raise BvcoreError(
            f"Another run is at work in {results.root.absolute()}. Wait for it or stop it; `bvcore status` shows how "
            "far it is."
        ) from None
    return lock


@contextmanager
def at_work(results: Results) -> Iterator[None]:
    """Lets a later controller see that this job is alive."""
    path = results.runs / f".job-{os.getpid()}-{secrets.token_hex(4)}.lock"
    try:
        with FileLock(path):
            yield
    finally:
        path.unlink(missing_ok=True)


def wait_for_earlier_jobs(results: Results, cluster: bool, say: Callable[[str], None]) -> None:
    told, pause = False, 0.5
    while True:
        locks = [path for path in results.runs.glob(".job-*.lock") if is_held(path)]
        jobs = list(own_jobs()) if cluster else []
        if not jobs and not locks:
            return
        if not told:
            told = True
            command = f"scancel {' '.join(jobs)}" if jobs else f"kill {' '.join(p.name.split('-')[1] for p in locks)}"
            say(
                f"Waiting for {count(len(jobs or locks), 'job')} of an earlier run, so that no model trains twice.\n"
                f"To go on now, stop them; they save a checkpoint and will resume: {command}"
            )
        time.sleep(pause)
        pause = min(pause * 1.2, 60 if cluster else 2)


def tidy_up(results: Results) -> None:
    """Once no other job is at work. Those that write tables and train models tidy their own folders."""
    forcing.complete_marks(results.models)
    for folder in (results.root, results.figures, results.checked_copies):
        remove_partial(folder)
