"""What every job does around its work: read the run's snapshot, log, and turn an error into one message."""

import gc
import logging
import multiprocessing.util
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from bvcore.errors import BvcoreError
from bvcore.files import digest, write_bytes
from bvcore.logs import also_log_to, log_to_terminal
from bvcore.run.gpus import one_gpu
from bvcore.run.guard import at_work
from bvcore.store.layout import Results
from bvcore.study.run import Run

logger = logging.getLogger(__name__)


def failures(snapshot: Path) -> list[str]:
    """The distinct lines with which the run's jobs failed."""
    notes = sorted((snapshot.parent / "failures").glob("*.txt"))
    return list(dict.fromkeys(line for note in notes for line in note.read_text(encoding="utf-8").splitlines()))


@contextmanager
def job(on_device: bool = False) -> Iterator[tuple[Run, list[str]]]:
    """For a script that is called as ``script SNAPSHOT LOG ARGUMENT...``. Ends the process."""
    gc.freeze()  # the libraries, which loaded while workflow/start.py had the collector off
    gc.enable()
    snapshot, log, *arguments = sys.argv[1:]
    note = Path(snapshot).parent / "failures" / f"{digest(log)}.txt"
    log_to_terminal()
    run, problem = Run.load(Path(snapshot)), ""
    results = Results.of(run.study)
    os.environ.setdefault("NUMBA_CACHE_DIR", str(results.compiled.absolute() / "numba"))
    with ExitStack() as stack:
        try:
            stack.enter_context(also_log_to(Path(log)))
            stack.enter_context(at_work(results))
            if on_device and run.device == "cuda" and not run.cluster:
                stack.enter_context(one_gpu())
            yield run, arguments
        except BvcoreError as error:
            problem = str(error)
        except Exception as error:
            logger.exception("The job failed", extra={"quiet": True})
            problem = f"{type(error).__name__}: {error} (the traceback is in {log})"
        note.unlink(missing_ok=True)
        if problem:
            logger.error("%s", problem)
            with suppress(BvcoreError):
                write_bytes(note, problem.encode())
    # Or semaphores, such as Numba's, are reported as leaked. Unlike atexit, this waits for no worker of a user's.
    multiprocessing.util._run_finalizers(0)  # type: ignore[attr-defined]
    sys.stdout.flush()
    os._exit(bool(problem))  # unloading torch in an orderly way takes half a second of every job
