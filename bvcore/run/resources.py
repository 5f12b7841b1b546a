"""What each job asks the scheduler for, growing with each attempt. ``job`` is anything with the job's wildcards."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from bvcore.run import cost, memory
from bvcore.run.backlog import Backlog
from bvcore.study.plan import Point

_SAFETY = 3  # most cards are slower than the one that the estimates come from
_SPARE_MINUTES = 10
_SPARE_RETRIES = 10
_LONG_CPU_SECONDS = 600


def _grown(megabytes: float, attempt: int) -> int:
    """Bounded, since a long model's many attempts must not grow past what a node has."""
    return round(megabytes * min(attempt + 1, 6) / 2)


def largest_request(jobs: Sequence[Any]) -> str:
    """From the resources of training jobs as the profile leaves them, where a formula may have no value yet."""
    known = {
        unit: [value for job in jobs if isinstance(value := job.get(name), int)]
        for name, unit in (("runtime", "minutes"), ("mem_mb", "MB"))
    }
    largest = " and ".join(f"{max(values):,} {unit}" for unit, values in known.items() if values)
    return largest and f"On its first try, a training job asks for up to {largest}"


class Requests:
    def __init__(self, backlog: Backlog, time_limits: Mapping[str, int]) -> None:
        """``time_limits`` are in minutes, for the rules train, evaluate and decompose."""
        self._backlog, self._run, self._time_limits = backlog, backlog.run, time_limits
        self._stops: dict[str, set[int]] = defaultdict(set)  # by pack

    def _minutes(self, rule: str, seconds: float, attempt: int) -> int:
        return min(self._time_limits[rule], math.ceil(_SAFETY * seconds / 60 + _SPARE_MINUTES) * 2 ** (attempt - 1))

    def _threads(self, seconds: float) -> int:
        """Short jobs on a CPU gain more from running side by side."""
        return 4 if self._run.device == "cpu" and seconds > _LONG_CPU_SECONDS else 1

    @property
    def local_gpus(self) -> int:
        """On a cluster the profile asks for the GPU, in the site's own words."""
        return int(self._run.device == "cuda" and not self._run.cluster)

    @property
    def training_retries(self) -> int:
        """On a cluster, enough for the longest job to finish in pieces, and for mishaps besides."""
        run = self._run
        if not run.cluster:
            return 0
        longest = max(cost.training_seconds(run, p.setup) * len(p.models) for p in run.training_packs.values())
        pieces = _SAFETY * longest * run.pace / 60 / self._time_limits["train"]
        return _SPARE_RETRIES + math.floor(pieces)

    def training_threads(self, job: Any) -> int:
        """Threads affect rounding, so only the setup decides."""
        return self._threads(cost.training_seconds(self._run, self._run.training_packs[job.pack].setup))

    def training_minutes(self, job: Any, attempt: int) -> int:
        return self._minutes("train", self._backlog.training_seconds(self._run.training_packs[job.pack]), attempt)

    def training_memory(self, job: Any, attempt: int) -> int:
        """It does not grow from one piece of a long model to the next, which could take it past a site's limit."""
        pack, stops = self._run.training_packs[job.pack], self._stops[job.pack]
        if attempt > 1 and (steps := self._backlog.stopped_at(pack)):
            stops.add(steps)
        return _grown(memory.for_training(self._run, pack), attempt - len(stops))

    def _evaluation_seconds(self, job: Any) -> float:
        pack = self._run.evaluation_packs[job.pack]
        examples = len(pack.models) * sum(part.size for part in self._run.plan.test_set(job.key).parts)
        return cost.prediction_seconds(self._run, pack.setup, examples)

    def evaluation_threads(self, job: Any) -> int:
        return self._threads(self._evaluation_seconds(job))

    def evaluation_minutes(self, job: Any, attempt: int) -> int:
        return self._minutes("evaluate", self._evaluation_seconds(job) * self._run.pace, attempt)

    def evaluation_memory(self, job: Any, attempt: int) -> int:
        setup, test_set = self._run.evaluation_packs[job.pack].setup, self._run.plan.test_set(job.key)
        return _grown(memory.for_evaluation(self._run, setup, test_set), attempt)

    def _analysed(self, job: Any) -> list[Point]:
        plan = self._run.plan
        return plan.points_at(job.experiment, int(job.width)) if hasattr(job, "width") else plan.points[job.experiment]

    def analysis_minutes(self, job: Any, attempt: int) -> int:
        seconds = cost.analysis_seconds(self._run.study.experiments[job.experiment], self._analysed(job))
        return self._minutes("decompose", seconds, attempt)

    def analysis_memory(self, job: Any, attempt: int) -> int:
        return _grown(memory.for_analysis(self._analysed(job)), attempt)
