"""The workflow files that come with the package, and the study folder that ``bvcore init`` makes from them."""

import shutil
from pathlib import Path

from bvcore.errors import BvcoreError

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the workflow inside the package; a checkout has it beside the package.
BUNDLE = _PACKAGE / "bundle" if (_PACKAGE / "bundle").is_dir() else _PACKAGE.parent


def snakefile() -> str:
    """The path of the workflow, for a study's own Snakefile to ``include:``."""
    return str(BUNDLE / "Snakefile")


def create_study_folder(folder: Path) -> None:
    """Write a Snakefile, a commented study file, the paper's study and the profiles. Overwrites nothing."""
    sources = {
        folder / "Snakefile": _PACKAGE / "template" / "Snakefile",
        folder / "config" / "config.yaml": _PACKAGE / "template" / "config.yaml",
        folder / "config" / "paper.yaml": BUNDLE / "config" / "paper.yaml",
        **{folder / path.relative_to(BUNDLE): path for path in BUNDLE.glob("profiles/*/*.yaml")},
    }
    if taken := [path for path in sources if path.exists()]:
        raise BvcoreError(f"{taken[0]} exists already, so nothing was written. Choose another folder.")
    for path, source in sources.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, path)
