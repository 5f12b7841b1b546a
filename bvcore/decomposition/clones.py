"""What a scikit-learn estimator is, and copies of it that have randomness of their own."""

import inspect
from collections.abc import Iterator, Sized
from typing import Any

from numpy.random import RandomState
from sklearn.base import ClassifierMixin, RegressorMixin, clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline

from bvcore.errors import BvcoreError

_SEEDS = ("random_state", "seed", "random_seed")
_GRIDS = ("param_grid", "param_distributions")


def declares_classifier(estimator: Any) -> bool | None:
    """None if it does not say. Scikit-learn itself overlooks a mixin that is listed after ``BaseEstimator``."""
    if is_classifier(estimator) or isinstance(estimator, ClassifierMixin):
        return True
    if is_regressor(estimator) or isinstance(estimator, RegressorMixin):
        return False
    searched = getattr(estimator, "estimator", None) if hasattr(estimator, "refit") else None
    inner = estimator[-1] if isinstance(estimator, Pipeline) else searched
    return declares_classifier(inner) if _is_estimator(inner) else None


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def _settings(value: Any, name: str = "") -> Iterator[tuple[Any, dict]]:
    """Each estimator with its parameters, and each grid. ``get_params`` does not look into grids."""
    if isinstance(value, list | tuple):
        for each in value:
            yield from _settings(each, name)
    elif _is_estimator(value) or (isinstance(value, dict) and name in _GRIDS):
        yield value, (own := value if isinstance(value, dict) else value.get_params(deep=False))
        for key, each in own.items():
            yield from _settings(each, key)


def require_trainable(estimator: Any) -> None:
    if clone(estimator) is estimator:
        raise BvcoreError(f"{type(estimator).__name__} is never fitted anew, so it has no variance. Unwrap it.")
    if any(hasattr(own.get("module"), "training") for _, own in _settings(estimator)):
        raise BvcoreError(
            "module is a network that is already built, so all models would start from its weights, which hides "
            "variance. Pass its class. To fine-tune, pass a function that returns a copy."
        )


def seeded_clone(estimator: Any, stream: RandomState) -> Any:
    """One seed for all models would hide variance, and one for all members of an ensemble would make them alike."""
    fresh = clone(estimator)
    usual = [name for name in fresh.get_params() if name.split("__")[-1] == "random_state"]
    reached = {id(part) for part in (fresh, *fresh.get_params().values())}
    fresh.set_params(**{name: stream.randint(2**31) for name in usual})
    for part, own in list(_settings(fresh)):
        names = [name for name in own if name.split("__")[-1] in _SEEDS]
        if isinstance(part, dict):
            grids = (name for name in names if isinstance(own[name], Sized))
            part.update({name: stream.randint(2**31, size=len(own[name])).tolist() for name in grids})
        elif names:
            done = "random_state" if id(part) in reached else None
            part.set_params(**{name: stream.randint(2**31) for name in names if name != done})
        elif "random_state" in inspect.signature(type(part)).parameters:  # CatBoost lists only what was set
            part.set_params(random_state=stream.randint(2**31))
    return fresh
