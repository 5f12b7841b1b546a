"""The one file that leans on Snakemake's internals. tests/workflow drives all of it through real Snakemake.

A Snakefile is read before Snakemake says what the targets are, what is forced, or whether this is a dry-run. So
``Launch`` steps in just before and just after Snakemake builds its graph of jobs.
"""

import logging
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from snakemake.cli import get_argument_parser, get_profile_dir
from snakemake.exceptions import WorkflowError
from snakemake.logging import logger

from bvcore.bundled import BUNDLE
from bvcore.errors import BvcoreError
from bvcore.files import is_present
from bvcore.run import guard, slurm_queue
from bvcore.run.gpus import local_gpus
from bvcore.run.jobs import failures
from bvcore.run.opening import open_run
from bvcore.run.partitions import limits_in_minutes
from bvcore.run.resources import Requests, largest_request
from bvcore.run.schedule import Schedule
from bvcore.study.model import Model
from bvcore.study.reading import DEFAULT_STUDY
from bvcore.study.run import Run

_NO_TIME_LIMIT = 7 * 24 * 60
_FAILURES_SHOWN = 20
_REFUSAL = re.compile(
    r"SLURM sbatch failed. The error message was '(.*?)'\.\n|Job submission failed with exception: (.*?)\.(?: |$)",
    re.DOTALL,
)
_SLURM_TIME = re.compile(r"^[^#\n]*\btime_limit *[:=] *[\"']?(\d+[:-][\d:-]+)", re.MULTILINE)
_DEFAULT_JOB_RATE = {"max_jobs": 100, "timespan": 1}


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Snakemake would wrap the message in a traceback."""
    try:
        yield
    except (BvcoreError, OSError) as error:
        _say(f"Error: {error}")
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None


def _require_minutes(limit: Any) -> None:
    if not (str(limit).isdigit() and int(limit)):
        raise BvcoreError(f"The profile's time_limit is {limit}. Give a whole number of minutes, such as 1440.")


def _check_profiles() -> None:
    """By their text, as Snakemake reads 4:00:00 as 14400, and 7-00 as 7."""
    for _, file in filter(None, map(get_profile_dir, get_argument_parser().parse_known_args()[0].profile or ())):
        for limit in _SLURM_TIME.findall(file.read_text()):
            _require_minutes(limit)


class Launch:
    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        # The executor is not known yet, and a dry-run misreports it, so the profile's resources mark a cluster.
        defaults = workflow.resource_settings._parsed_default_resources or {}
        cluster = "time_limit" in defaults or "slurm_partition" in defaults
        with _plain_errors():
            if cluster and workflow.is_main_process:
                _check_profiles()
            limits = {rule: self._time_limit(rule, cluster) for rule in ("train", "evaluate", "decompose")}
            run = self._open(cluster) if workflow.is_main_process else Run.load(Path(workflow.overwrite_configfiles[0]))
        self.schedule = Schedule(run)
        self.requests = Requests(self.schedule.backlog, limits)
        self._refusals: dict[str, None] = {}
        if workflow.is_main_process:
            self._offer_resources()
            self._prepare_dag, self._build_dag = workflow._prepare_dag, workflow._build_dag
            workflow._prepare_dag, workflow._build_dag = self._before_graph, self._build_graph
            self._create_report, workflow.create_report = workflow.create_report, self._report

    def _open(self, cluster: bool) -> Run:
        workflow, given = self._workflow, [argument.partition("=")[0] for argument in sys.argv]
        for option, synonym in (("--config", "-C"), ("--configfile", "--configfiles")):
            if given.count(option) + given.count(synonym) > 1:
                raise BvcoreError(f"Snakemake would heed only the last {option}. Give it once, followed by all values.")
        default = DEFAULT_STUDY if is_present(DEFAULT_STUDY) else Path(workflow.main_snakefile).parent / DEFAULT_STUDY
        return open_run(workflow.overwrite_configfiles or [default], workflow.config_settings.config, cluster)

    def _site_setting(self, rule: str, name: str) -> Any:
        """For a first attempt. None if the profile lacks it, and its formula if that depends on the job."""
        settings = self._workflow.resource_settings
        for resources in (settings._parsed_overwrite_resources.get(rule, {}), settings._parsed_default_resources or {}):
            if name in resources:
                try:
                    return resources[name].evaluate(None, None, 1, 1, "", None).value
                except WorkflowError:
                    return resources[name].raw
        return None

    def _time_limit(self, rule: str, cluster: bool) -> int:
        limit, partitions = (self._site_setting(rule, name) for name in ("time_limit", "slurm_partition"))
        if limit is not None:
            _require_minutes(limit)
        submits = cluster and self._workflow.is_main_process
        return min([int(limit or _NO_TIME_LIMIT), *(limits_in_minutes(str(partitions or "")) if submits else ())])

    def _offer_resources(self) -> None:
        workflow, settings = self._workflow, self._workflow.resource_settings
        workflow.register_resource("download", 1)  # two test sets may come out of one archive
        if settings.cores is None and settings.nodes is None:  # so that plain `snakemake` works
            settings.cores = os.process_cpu_count()
            workflow.register_resource("_cores", settings.cores)
        if self.requests.local_gpus and "gpu" not in workflow.global_resources:
            workflow.register_resource("gpu", len(local_gpus()) or 1)

    @property
    def training_retries(self) -> int:
        """A cluster job runs a Snakemake of its own, which would retry within the same, too small, allocation."""
        return self.requests.training_retries if self._workflow.is_main_process else 0

    @property
    def _will_execute(self) -> bool:
        return self._workflow.execution_settings is not None and not self._workflow.dryrun

    def _add_model_target(self, path: str) -> Model | None:
        """No rule may have a model as its output, so asking for one adds a rule that is named after its path."""
        workflow, schedule = self._workflow, self.schedule
        model = schedule.by_predictions_path.get(Path(os.path.relpath(path)))
        if model and not workflow.is_rule(path):
            workflow.included_stack.append(next(workflow.included))  # a rule must come from some file

            @workflow.rule(name=path)
            @workflow.input(lambda _: str(schedule.model_input(model)))
            @workflow.norun()
            @workflow.run
            def _nothing(*_: Any) -> None: ...

            workflow.included_stack.pop()
        return model

    def _check_target(self, target: str) -> None:
        """Snakemake's message would not say that it is the study file that lacks something."""
        schedule, path = self.schedule, Path(os.path.relpath(target))
        known = [str(own) for product in schedule.products.by_path.values() for own in product.paths]
        if path.is_relative_to(schedule.results.root) and str(path) not in known and not self._workflow.is_rule(target):
            makers = [Path(rule.snakefile) for rule in self._workflow.rules if rule.is_producer(str(path))]
            if all(snakefile.is_relative_to(BUNDLE / "workflow") for snakefile in makers):
                files = ", ".join(schedule.run.files)
                raise BvcoreError(
                    f"{files} does not ask for {path}. Mend the path, or give its study with --configfile."
                )

    def _take_control(self) -> None:
        results, submits = self.schedule.results, not self._workflow.local_exec
        if submits and not self.schedule.run.cluster:
            raise BvcoreError("A cluster needs its partitions and GPU request. Use --profile profiles/slurm.")
        if submits and (special := set(f"{Path.cwd()}{BUNDLE}") & set("$`\\")):
            raise BvcoreError(f"sbatch would pass the {min(special)} in this folder's path to a shell. Rename it.")
        scheduling = self._workflow.scheduling_settings
        if not submits and vars(scheduling.max_jobs_per_timespan) == _DEFAULT_JOB_RATE:
            scheduling.max_jobs_per_timespan = None  # its timer would keep Snakemake alive for a second after the run
        logger.addFilter(self._note_refusal)
        self._control = guard.take_control(results)
        if submits:
            threading.Thread(target=slurm_queue.watch, args=[_say], daemon=True).start()
        guard.wait_for_earlier_jobs(results, submits, _say)
        guard.tidy_up(results)

    def _before_graph(self, *args: Any, **kwargs: Any) -> None:
        run, settings = self.schedule.run, self._workflow.dag_settings
        with _plain_errors():
            if self._will_execute:
                self._take_control()
            for target in settings.targets:
                self._add_model_target(target)
                self._check_target(target)
            forced = {*settings.forcerun, *(settings.targets if settings.forcetargets else ())}
            run.redo = {model.name for path in forced if (model := self._add_model_target(path))}
            if settings.forceall or "train" in forced:
                run.redo = {model.name for model in self.schedule.by_predictions_path.values()}
            if self._workflow.touch:  # with --forceall it means that all is up to date
                run.redo = set()
            for model in self.schedule.by_predictions_path.values():
                self.schedule.backlog.is_finished(model)  # now, as within the graph an error gets a traceback
            if not run.redo:
                self.schedule.backlog.check_kept_epochs()
        self._prepare_dag(*args, **kwargs)

    def _build_graph(self) -> None:
        workflow, schedule, run = self._workflow, self.schedule, self.schedule.run
        workflow.dag.forcefiles.update(map(str, schedule.products.stale(schedule.backlog.is_pending)))
        self._build_dag()
        workflow.dag.cleanup()  # drops the jobs beyond --until

        jobs = list(workflow.dag.needrun_jobs())
        training = [job for job in jobs if job.rule.name == "train"]
        packs = [run.training_packs[job.wildcards.pack] for job in training]
        trained = [model for pack in packs for model in pack.models if schedule.backlog.must_train(model)]
        run.redo &= {model.name for model in trained}  # only those that the targets need
        evaluated = [run.evaluation_packs[job.wildcards.pack] for job in jobs if job.rule.name == "evaluate"]
        _say("\n".join(schedule.backlog.summary(trained, [model for pack in evaluated for model in pack.models])))
        if run.cluster and (request := largest_request([job.resources for job in training])):
            _say(request)
        if self._will_execute:
            rebuilt = {Path(str(path)) for job in jobs for path in job.output if not workflow.touch}
            prepared = {job.wildcards.key for job in jobs if job.rule.name == "prepare_data" and not workflow.touch}
            with _plain_errors():
                schedule.backlog.check_only_copies(prepared)
                stale = schedule.products.stale(schedule.backlog.is_pending, rebuilt)
                schedule.products.sweep(stale, trained, run.id)
                schedule.backlog.mark_forced(trained)
                schedule.save(rebuilt)
            workflow.iocache.clear()  # it would take a removed file for a write-protected one
            # A job on a cluster reads the Snakefile again, with these.
            workflow.config_settings.configfiles = [schedule.snapshot.absolute()]
            workflow.config_settings.config_args = None

    def _report(self, **options: Any) -> None:
        """Snakemake's own report packs whatever files there are."""
        workflow, schedule = self._workflow, self.schedule
        with _plain_errors():
            if self._will_execute:  # --report-after-run builds the graph again, for a run that is over
                workflow._prepare_dag, workflow._build_dag = self._prepare_dag, self._build_dag
            elif stale := [*filter(Path.exists, schedule.products.stale(schedule.backlog.is_pending))]:
                raise BvcoreError(f"{min(stale)} is out of date. Run the workflow first, or add --report-after-run.")
        self._create_report(**options)

    def _note_refusal(self, record: logging.LogRecord) -> bool:
        """A job that was never submitted leaves no note of its own."""
        if refused := _REFUSAL.match(getattr(record, "rule_msg", None) or ""):
            self._refusals[" ".join((refused[1] or refused[2] or "").replace("sbatch: error:", "").split())] = None
        return True

    def report_failures(self) -> None:
        lines = [f"Slurm refused jobs ({why}). {slurm_queue.how_to_mend(why)}" for why in self._refusals]
        lines += failures(self.schedule.snapshot)
        more = [f"and {len(lines) - _FAILURES_SHOWN} more"] if len(lines) > _FAILURES_SHOWN else []
        advice = "Finished models are kept. `bvcore status` shows where the study stands; run again to carry on."
        _say("\n".join(["", *(f"Error: {line}" for line in lines[:_FAILURES_SHOWN]), *more, advice]))
