# In: the study file.
# Out: `schedule`, which knows each job's inputs; `requests`, its resources; and the names that the rules share.

import runpy
import shlex
import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

WORKFLOW = Path(str(workflow.current_basedir)).parent
launch = runpy.run_path(str(WORKFLOW / "launch.py"))["Launch"](workflow)
schedule, requests = launch.schedule, launch.requests

# A network may depend on the order of a set, which must then be the same in each job. Figures need no backend.
ENVIRONMENT = "export PYTHONHASHSEED=${PYTHONHASHSEED:-0}; unset MPLBACKEND NUMBA_DISABLE_JIT"
RESULTS = schedule.results.root
RECEIPTS = schedule.receipts
LOGS = RESULTS / "logs"


def script(name):
    """The start of a job's command. `exec` lets Python receive Slurm's SIGTERM itself, with time left to save."""
    command = sys.executable, "-P", WORKFLOW / "start.py", WORKFLOW / "scripts" / f"{name}.py", schedule.snapshot
    return lambda _: f"{ENVIRONMENT}; exec {shlex.join(map(str, command))}"  # in a string, braces would be wildcards


wildcard_constraints:
    experiment=schedule.pattern(schedule.run.study.experiments),
    width=r"\d+",
    key=r"[^/]+",


report: "../report/study.rst"


onerror:
    launch.report_failures()
