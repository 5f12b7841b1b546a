"""The ``bvcore`` command. Each subcommand imports what it needs, so that all start quickly."""

import io
import json
import os
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bvcore.errors import BvcoreError

if TYPE_CHECKING:
    from bvcore.study.run import Run

app = typer.Typer(
    help="Measure the bias and variance of neural networks. Studies run with `snakemake`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
StudyFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--configfile",
        help="The study file. Repeat it to lay one over another. By default the last run's, or config/config.yaml.",
    ),
]
_DETAILS_SHOWN = 40


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def _print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(
        *(Column(name, justify="right") for name in header), box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False
    )
    for row in rows:
        table.add_row(*map(str, row))
    Console(markup=False, emoji=False, highlight=False, width=1000).print(table)  # never cut a number short


def _open(files: list[Path] | None, cluster: bool = False) -> "Run":
    from bvcore.run.opening import open_run, reopen_last_run

    return open_run(files, cluster=cluster) if files else reopen_last_run(cluster)


@app.command()
def init(folder: Path) -> None:
    """Write a study folder in which `snakemake` works."""
    from bvcore.bundled import create_study_folder

    create_study_folder(folder)
    print(f"Wrote {folder}. Edit config/config.yaml there, or try it as it is: go into the folder and run `snakemake`.")


@app.command()
def status(
    files: StudyFiles = None,
    cluster: Annotated[
        bool, typer.Option("--cluster", help="Estimate for a cluster's GPUs, not this machine.")
    ] = False,
) -> None:
    """Show the models that are done, running, failed and waiting, and the cost so far and to come."""
    from bvcore.run import slurm_queue, status
    from bvcore.run.backlog import Backlog

    run = _open(files, cluster)
    found = status.standings(run)
    print(*Backlog(run).summary(), f"Spent on training steps: {status.hours_spent(list(found.values()))}", "", sep="\n")
    tallies = [(name, width, Counter(s.state for s in own)) for name, width, own in status.by_width(run, found)]
    rows = ([name, width, *(tally[state] for state in status.STATES)] for name, width, tally in tallies)
    _print_table(["experiment", "width", *status.STATES], rows)
    for state in ("running", "failed"):
        if details := [standing.detail for standing in found.values() if standing.state == state]:
            more = [f"and {len(details) - _DETAILS_SHOWN} more"] * (len(details) > _DETAILS_SHOWN)
            print(f"\n{state.capitalize()}:", *details[:_DETAILS_SHOWN], *more, sep="\n")
    if run.cluster and (holdups := slurm_queue.holdups()):
        print("", *holdups.values(), sep="\n")


@app.command()
def show(files: StudyFiles = None) -> None:
    """Print each finished experiment's table, and where its figure is."""
    from bvcore.report.summary import readable
    from bvcore.run.backlog import Backlog
    from bvcore.run.products import Products
    from bvcore.study.rehearsal import LABEL
    from bvcore.tables import collapse
    from bvcore.tables.files import read_table

    run = _open(files)
    backlog = Backlog(run)
    results, stale = backlog.results, Products(run.plan).stale(backlog.is_pending)
    for name in run.study.selected:
        if results.table(name) in stale or not results.table(name).exists():
            print(f"\n{name}: its table is missing or out of date. Run the workflow.")
            continue
        table, loss = read_table(results.table(name)), run.study.experiments[name].loss
        print(f"\n{name}{f' on {LABEL}' if run.study.rehearsal else ''} ({loss}, with 95% intervals)\n")
        text = readable(table[table["loss"] == loss])
        _print_table(text.columns, text.values)
        if (path := results.table(name, "verdicts")).exists() and path not in stale:
            for finding in read_table(path).set_index("claim")["finding"].filter(like=collapse.CLAIM).unique():
                print(f"\n{finding}")
        print(f"\nTable:  {results.table(name)}")
        if (figure := results.figure(name, "png")).exists() and figure not in stale:
            print(f"Figure: {figure}")
    if results.report.exists() and results.report not in stale:
        print(f"Report: {results.report}")


@app.command()
def preview(files: StudyFiles = None) -> None:
    """Draw the figures of a half-finished study from its complete widths, into results/preview/."""
    os.environ.pop("MPLBACKEND", None)  # Jupyter sets one that this environment may lack, and figures need none
    from bvcore.run.preview import preview

    for line in preview(_open(files)):
        print(line)


@app.command()
def decompose(
    file: Annotated[
        Path, typer.Argument(help="An .npz or .h5 file with labels, and logits, probabilities, classes or values.")
    ],
    loss: Annotated[
        list[str] | None, typer.Option(help="mse, kl, kl_jackknife or zero_one. By default all that apply.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write a .csv or .json file.")] = None,
    form: Annotated[Format, typer.Option("--format", help="How to print.")] = Format.table,
) -> None:
    """Decompose your own predictions, shaped (seeds, splits, examples, classes); the seeds axis is optional."""
    import pandas as pd

    from bvcore.files import write_bytes
    from bvcore.report.summary import readable
    from bvcore.tables.files import write_csv
    from bvcore.tables.own_predictions import rows_of_file

    if output and output.suffix.lower() not in (".csv", ".json"):
        raise BvcoreError(f"{output}: the output's name must end in .csv or .json.")
    rows, notes = rows_of_file(file, loss or ())
    form = Format(output.suffix.lower()[1:]) if output else form
    if form is Format.table:
        text = readable(pd.DataFrame(rows), always="loss")
        _print_table(text.columns, text.values)
    else:
        content = io.StringIO()
        if form is Format.csv:
            write_csv(content, rows)
        else:
            without_nan = [{name: None if value != value else value for name, value in row.items()} for row in rows]
            print(json.dumps(without_nan, indent=1), file=content)
        if output:
            write_bytes(output, content.getvalue().encode())
        else:
            print(content.getvalue(), end="")
    for note in notes:
        print(note, file=sys.stderr)


@app.command()
def schema(as_json: Annotated[bool, typer.Option("--json", help="As a JSON Schema.")] = False) -> None:
    """Print the reference of the study file."""
    from bvcore.study import reference
    from bvcore.study.schema import Study

    print(json.dumps(Study.model_json_schema(), indent=1) + "\n" if as_json else reference.markdown(), end="")


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (BvcoreError, OSError) as error:
        sys.exit(f"Error: {error}")
