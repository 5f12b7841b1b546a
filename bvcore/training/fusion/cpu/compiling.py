"""Compiles kernels, and keeps them in ``NUMBA_CACHE_DIR`` if that is set, so that a study's jobs compile each once.

Numba knows a function by its name and its own file, which is too little: our closures share their names, and call into
other files. So each name here says all that the code depends on. That also gives each kernel cache files of its own,
which jobs can write at the same time.
"""

import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

from numba import config, njit

from bvcore.files import digest
from bvcore.training.fusion.cpu.arrays import TARGET

_BUILD = digest([TARGET, [path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))]])


def _renamed(function: Any, *particulars: Any, **bound: Any) -> FunctionType:
    values = [*(cell.cell_contents for cell in function.__closure__ or ()), *bound.values(), *particulars]
    facts = [getattr(value, "__qualname__", str(value)) for value in values]
    copy = FunctionType(function.__code__, function.__globals__ | bound, closure=function.__closure__)
    copy.__qualname__ = f"{function.__name__}_{digest([_BUILD, function.__qualname__, facts])}"
    return copy


def inner(function: Any, **options: Any) -> Any:
    """A function that only kernels call."""
    return njit(_renamed(function), error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)


def compiled(compiler: Callable[..., Any], signature: Any, function: Any, **bound: Any) -> Any:
    """By ``njit`` or ``cfunc``. Names are ``bound`` as globals, since Numba cannot cache a closure over functions."""
    function = _renamed(function, signature, **bound)
    if config.CACHE_DIR:
        with suppress(OSError, EOFError, pickle.UnpicklingError):  # a full disk or a damaged file only costs time
            return compiler(signature, cache=True)(function)
        with suppress(OSError):  # so that the next job writes them anew
            for path in Path(config.CACHE_DIR).glob(f"*/*{function.__qualname__}*"):
                path.unlink()
    return compiler(signature)(function)
