"""This folder's jobs in Slurm's queue, and what to do about those that a site's limits keep from starting."""

import os
import re
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from bvcore.errors import BvcoreError, count

_WATCH_SECONDS = 60
# Slurm accepts such jobs, and leaves them in the queue.
_NEVER_CLEARS = re.compile("PerJob|PerNode|MaxMemPerLimit|PartitionTimeLimit|Invalid(QOS|Account)|QOSMin|not permitted")
_MENDS = {
    "Wall|TimeLimit": "Lower time_limit in the profile to the site's limit, in minutes.",
    "Mem": "Set mem_mb in the profile to the site's limit.",
    "Submit": "Set jobs in the profile below the site's limit.",
    "QOS not permitted|(?i:invalid ?qos|quality.of.service)": "Set qos in the profile.",
    "inactive or drain": "Run again once the partition is back.",
}


def own_jobs() -> dict[str, str]:
    """Those that Snakemake submitted from this folder, each with Slurm's reason if it is still queued."""
    command = ["squeue", "--me", "--noheader", "--format=%i|%t|%r|%k|%Z"]
    listing = subprocess.run(command, capture_output=True, text=True)
    if listing.returncode:
        raise BvcoreError(f"squeue failed, so jobs of an earlier run cannot be ruled out: {listing.stderr.strip()}")
    rows = [row for line in listing.stdout.splitlines() if len(row := line.split("|", 4)) == 5]
    return {
        job: reason if state == "PD" else ""
        for job, state, reason, comment, folder in rows
        if comment.startswith("rule_") and os.path.realpath(folder) == str(Path.cwd())
    }


def how_to_mend(reason: str) -> str:
    fitting = (mend for pattern, mend in _MENDS.items() if re.search(pattern, reason))
    return next(fitting, "Mend the site's part of the profile.")


def holdups(lasting_only: bool = False) -> dict[str, str]:
    """A line for each reason for which jobs are queued, if Slurm can be asked."""
    lines = {}
    with suppress(BvcoreError, OSError):
        for reason, number in Counter(filter(None, own_jobs().values())).items():
            line = f"Slurm holds {count(number, 'job')} in its queue ({reason})."
            if _NEVER_CLEARS.search(reason):
                lines[reason] = f"{line} That will not clear by itself, so cancel the run. {how_to_mend(reason)}"
            elif not lasting_only:
                lines[reason] = line
    return lines


def watch(say: Callable[[str], None]) -> None:
    """Never returns. Tells once of each reason that will not clear."""
    told: set[str] = set()
    pause = 5
    while True:
        time.sleep(pause)
        pause = min(2 * pause, _WATCH_SECONDS)
        for reason, line in holdups(lasting_only=True).items():
            if reason not in told:
                told.add(reason)
                say(line)
