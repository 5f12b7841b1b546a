"""How long Slurm's partitions let a job run. One that asks for more would wait in the queue for ever."""

import re
import shutil
import subprocess
from functools import cache

_LIMIT = re.compile(r"^(\S+?)(\*?) (?:(\d+)-)?(?:(\d+):)?(\d+):\d+$", re.MULTILINE)  # [days-][hours:]minutes:seconds


@cache
def _listing() -> str:
    command = ["sinfo", "--all", "--noheader", "--format=%P %l"]
    return subprocess.run(command, capture_output=True, text=True).stdout if shutil.which("sinfo") else ""


def limits_in_minutes(partitions: str) -> list[int]:
    """Of those that have one. They are given as to ``sbatch``, and none means the cluster's default."""
    return [
        (int(days or 0) * 24 + int(hours or 0)) * 60 + int(minutes)
        for name, is_default, days, hours, minutes in _LIMIT.findall(_listing())
        if (name in partitions.split(",") if partitions else is_default)
    ]
