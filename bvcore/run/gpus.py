"""A workstation's GPUs. Snakemake counts them but assigns none, so each job locks one for itself."""

import logging
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

logger = logging.getLogger(__name__)


@cache
def local_gpus() -> dict[str, str]:
    """The usable GPUs: how to name each in CUDA_VISIBLE_DEVICES, by its UUID."""
    if not shutil.which("nvidia-smi"):
        return {}
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    cards = [
        word for word in subprocess.run(query, capture_output=True, text=True).stdout.split() if word[:4] == "GPU-"
    ]
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return {card: card for card in cards}
    usable = {}
    for entry in map(str.strip, visible.split(",")):
        named = [
            card for index, card in enumerate(cards) if entry == str(index) or (entry[4:] and card.startswith(entry))
        ]
        if not named and not entry.startswith("MIG-"):
            break  # as CUDA does at the first entry that it does not know
        usable[named[0] if named else entry.replace("/", "-")] = entry
    return usable


@contextmanager
def one_gpu() -> Iterator[None]:
    """Wait for a GPU that none of this user's jobs holds, and make it the only one that torch can see."""
    folder = Path(tempfile.gettempdir()) / f"bvcore-gpus-{os.getuid()}"
    told = False
    while local_gpus():
        for card, entry in local_gpus().items():
            try:
                held = FileLock(folder / f"{card}.lock").acquire(timeout=0)
            except Timeout:
                continue
            with held:
                os.environ["CUDA_VISIBLE_DEVICES"] = entry
                yield
                return
        if not told:
            told = True
            logger.info("Every GPU is held by another study's job. Waiting for one.")
        time.sleep(1)
    yield  # with none to hand out, torch says what is wrong
