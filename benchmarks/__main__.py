from enum import StrEnum
from typing import Annotated

import torch
import typer

from benchmarks import interfaces, prediction, profiles, training


class Part(StrEnum):
    training = "training"
    prediction = "prediction"
    figure2 = "figure2"
    profile = "profile"
    interfaces = "interfaces"
    scaling = "scaling"


def main(
    parts: Annotated[list[Part] | None, typer.Argument(help="By default, all; figure2 only on a GPU.")] = None,
    network: Annotated[list[str] | None, typer.Option(help="Time only these, given as resnet34:10.")] = None,
    jobs: Annotated[int, typer.Option(min=1, help="Compile this many networks at once. Each needs its memory.")] = 1,
    float32: Annotated[bool, typer.Option(help="Time training without bfloat16.")] = False,
) -> None:
    """Print the timings as Markdown tables."""
    chosen = [(arch, int(width)) for arch, _, width in (entry.partition(":") for entry in network or ())]
    tables = {
        Part.training: training.rows(chosen, jobs, "float32" if float32 else "auto"),
        Part.prediction: prediction.rows(chosen),
        Part.figure2: training.figure_rows(),
        Part.profile: profiles.rows(chosen),
        Part.interfaces: interfaces.rows(),
        Part.scaling: interfaces.scaling_rows(),
    }
    for part in parts or (part for part in Part if part != Part.figure2 or torch.cuda.is_available()):
        for number, row in enumerate(tables[part]):
            if not number:
                print(f"\n| {' | '.join(row)} |\n{'|---' * len(row)}|")
            print(f"| {' | '.join(row.values())} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
