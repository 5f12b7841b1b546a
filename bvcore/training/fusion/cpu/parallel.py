"""Shares a kernel's tasks among the threads. Each task keeps its own sums, so the threads change no result.

A ``prange`` in each kernel takes half as long again to compile. So there is only one, which calls kernels by address.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from llvmlite import ir
from numba import cfunc, config, njit, prange, set_num_threads, typeof, types
from numba.core import cgutils
from numba.extending import intrinsic

from bvcore.training.fusion.cpu.compiling import compiled, inner

Kernel = Callable[..., None]

_INT = types.intp
_one_task: Any = None  # each kernel binds its own


def take_torchs_threads() -> None:
    threads = torch.get_num_threads()
    set_num_threads(min(threads, config.NUMBA_NUM_THREADS))
    torch.set_num_threads(threads)  # the two share OpenMP, and Numba starts it with every core


@intrinsic
def _call(_: Any, function: Any, integers: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(cgutils.intp_t, [cgutils.intp_t] * len(integers))
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), cgutils.unpack_tuple(builder, values[1]))

    return _INT(_INT, types.UniTuple(_INT, len(integers))), generate


@intrinsic
def _address(_: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once_value(builder, values[0]), cgutils.intp_t)

    return _INT(arguments), generate


@intrinsic
def _borrowed(_: Any, pointer: Any) -> Any:
    """The arguments that lie there. Their arrays lose their owners, as counting references would slow each task."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = builder.load(builder.bitcast(values[0], context.get_value_type(pointer.dtype).as_pointer()))
        for index, kind in enumerate(pointer.dtype):
            if isinstance(kind, types.Array):
                arguments = builder.insert_value(arguments, cgutils.voidptr_t(None), (index, 0))
        return arguments

    return pointer.dtype(pointer), generate


# Python calls the first of these, and each calls the next. All return how many tasks were done.


def _enter(share_out: int, some_tasks: int, threads: int, tasks: int, arguments: Any) -> int:
    return _call(share_out, (some_tasks, threads, tasks, _address(arguments)))


def _share_out(some_tasks: int, threads: int, tasks: int, arguments: int) -> int:
    done = 0
    for number in prange(threads):
        thread = _INT(number)
        done += _call(some_tasks, (tasks * thread // threads, tasks * (thread + 1) // threads, arguments))
    return done


def _some_tasks(start: int, stop: int, pointer: Any) -> int:
    arguments = _borrowed(pointer)
    for task in range(start, stop):
        _one_task(task, *arguments)
    return stop - start


_compiled = cache(compiled)  # which also keeps the code at its address
_parallel_cfunc, _entrance = partial(cfunc, parallel=True), partial(njit, no_cfunc_wrapper=True)


def _launcher(one_task: Any, kinds: Any) -> Callable[..., int]:
    enter = _compiled(_entrance, _INT(*[_INT] * 4, kinds), _enter)
    share_out = _compiled(_parallel_cfunc, _INT(*[_INT] * 4), _share_out)
    some_tasks = _compiled(cfunc, _INT(_INT, _INT, types.CPointer(kinds)), _some_tasks, _one_task=one_task)
    return partial(enter, share_out.address, some_tasks.address)


def in_parallel(function: Kernel) -> Kernel:
    """A kernel of ``(tasks, ...)`` that runs ``function(task, ...)`` for each task."""
    one_task = inner(function, forceinline=True)
    launchers: dict[tuple[type, ...], Callable[..., int]] = {}

    def kernel(tasks: int, *arguments: Any) -> None:
        # Numba's typeof is too slow for each call. A launcher refuses other arrays, but would cast a float to an int,
        # and still does within a tuple.
        classes = tuple(map(type, arguments))
        try:
            done = launchers[classes](torch.get_num_threads(), tasks, arguments)
        except (KeyError, TypeError):
            launchers[classes] = _launcher(one_task, typeof(arguments))
            done = launchers[classes](torch.get_num_threads(), tasks, arguments)
        if done < tasks:  # a cfunc that fails returns 0
            raise MemoryError("A kernel could not allocate its buffers.")

    return kernel
