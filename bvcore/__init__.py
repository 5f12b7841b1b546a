"""Measure the bias and variance of neural networks.

Data flows one way through the packages::

    study → data → networks → training → store → decomposition → tables → figures → report

``theory`` stands beside them, and ``run`` holds what one launch of the workflow needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.13.1"

if TYPE_CHECKING:
    from bvcore import theory as theory
    from bvcore.bundled import snakefile as snakefile
    from bvcore.data.partition import splits as splits
    from bvcore.decomposition.arrays import decompose as decompose
    from bvcore.decomposition.arrays import decompose_classes as decompose_classes
    from bvcore.decomposition.arrays import decompose_epochs as decompose_epochs
    from bvcore.decomposition.arrays import ranking_agreement as ranking_agreement
    from bvcore.decomposition.arrays import variance_sources as variance_sources
    from bvcore.decomposition.scikit import measure as measure
    from bvcore.errors import BvcoreError as BvcoreError
    from bvcore.tables.notebook import load as load

# Imported on first use, so that reading a study or starting a job loads only what it needs.
_HOMES = {
    "BvcoreError": "errors",
    "decompose": "decomposition.arrays",
    "decompose_classes": "decomposition.arrays",
    "ranking_agreement": "decomposition.arrays",
    "decompose_epochs": "decomposition.arrays",
    "load": "tables.notebook",
    "measure": "decomposition.scikit",
    "snakefile": "bundled",
    "splits": "data.partition",
    "variance_sources": "decomposition.arrays",
}


def __getattr__(name: str) -> Any:
    if name == "theory":
        return import_module("bvcore.theory")
    if name in _HOMES:
        return getattr(import_module(f"bvcore.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'bvcore' has no attribute {name!r}")


def __dir__() -> list[str]:
    return ["__version__", "theory", *_HOMES]
