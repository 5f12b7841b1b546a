"""Where everything lies."""

from dataclasses import dataclass
from pathlib import Path

from bvcore.study.model import Model, TestPart
from bvcore.study.schema import Study

PREDICTIONS = "predictions.h5"
WEIGHTS = "weights.pt"
LOG = "train.log"
SNAPSHOT = "run.json"
REHEARSAL = Path("rehearsal")


@dataclass(frozen=True)
class Results:
    root: Path = Path("results")

    @classmethod
    def of(cls, study: Study) -> "Results":
        return cls(REHEARSAL) if study.rehearsal else cls()

    @property
    def models(self) -> Path:
        return self.root / "models"

    def folder(self, model: Model) -> Path:
        return self.root / f"models/{model.name}"

    def predictions(self, model: Model) -> Path:
        return self.root / f"models/{model.name}/{PREDICTIONS}"

    def later_predictions(self, model: Model, part: TestPart) -> Path:
        """For test examples that were not predicted when training ended."""
        return self.root / f"models/{model.name}/predictions-{part.key}.h5"

    def table(self, experiment: str, name: str = "decomposition") -> Path:
        return self.root / experiment / f"{name}.csv"

    def settings(self, experiment: str) -> Path:
        return self.root / experiment / "settings.json"

    def experiments(self) -> list[str]:
        """Those that have settings here, of any study file."""
        return sorted(path.parent.name for path in self.root.glob(str(Results(Path()).settings("*"))))

    def width_table(self, experiment: str, width: int | str) -> Path:
        return self.root / experiment / f"width-{width}" / "decomposition.csv"

    @property
    def figures(self) -> Path:
        return self.root / "figures"

    def figure(self, name: str, suffix: str) -> Path:
        return self.figures / f"{name}.{suffix}"

    @property
    def report(self) -> Path:
        return self.root / "report.html"

    @property
    def preview(self) -> Path:
        return self.root / "preview"

    @property
    def ledger(self) -> Path:
        return self.root / ".products.json"

    @property
    def cache(self) -> Path:
        """Can be deleted between runs; no model depends on it."""
        return self.root / ".cache"

    @property
    def compiled(self) -> Path:
        return self.cache / "compiled"

    @property
    def checked_copies(self) -> Path:
        return self.cache / "data"

    def data(self, key: str) -> Path:
        return self.checked_copies / f"{key}.npz"

    @property
    def runs(self) -> Path:
        return self.root / "logs" / "runs"
