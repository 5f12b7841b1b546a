"""One launch of the workflow. Jobs read its snapshot, so later edits to the study file cannot reach them."""

from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from bvcore.errors import BvcoreError
from bvcore.study.plan import Facts, Pack, Plan
from bvcore.study.schema import Study


class Run(BaseModel):
    id: str
    files: list[str]
    overrides: dict[str, Any] = {}  # from --config
    study: Study
    facts: Facts
    device: Literal["cpu", "cuda"] = "cpu"
    cluster: bool = False
    pace: float = 1.0  # measured over estimated training time
    redo: set[str] = set()  # models that this launch forces to train again

    @classmethod
    def load(cls, path: Path) -> "Run":
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise BvcoreError(
                f"{path} is damaged, or from a newer bvcore ({error.errors()[0]['msg']}). Delete it, and run again."
            ) from None

    @cached_property
    def plan(self) -> Plan:
        return Plan(self.study, self.facts)

    @property
    def models_per_job(self) -> int | None:
        size = self.study.models_per_job
        return size if size != "auto" else 1 if self.cluster else None

    @cached_property
    def training_packs(self) -> dict[str, Pack]:
        return {pack.name: pack for pack in self.plan.packs(self.models_per_job)}

    @cached_property
    def evaluation_packs(self) -> dict[str, Pack]:
        """Always whole, as predicting takes less time than a job waits in a queue."""
        return {pack.name: pack for pack in self.plan.packs(None)}
