from enum import StrEnum
from typing import Annotated

import typer

from benchmarks import interfaces, training


class Part(StrEnum):
    training = "training"
    interfaces = "interfaces"
    scaling = "scaling"


def main(
    parts: Annotated[list[Part] | None, typer.Argument(help="By default, all.")] = None,
    network: Annotated[list[str] | None, typer.Option(help="Time only these, given as resnet34:10.")] = None,
) -> None:
    """Print the timings as Markdown tables."""
    chosen = [(arch, int(width)) for arch, _, width in (entry.partition(":") for entry in network or ())]
    tables = {"training": training.rows(chosen), "interfaces": interfaces.rows(), "scaling": interfaces.scaling_rows()}
    for part in parts or Part:
        for number, row in enumerate(tables[part]):
            if not number:
                print(f"\n| {' | '.join(row)} |\n{'|---' * len(row)}|")
            print(f"| {' | '.join(row.values())} |", flush=True)


typer.run(main)
