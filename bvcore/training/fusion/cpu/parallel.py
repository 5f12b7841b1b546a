"""Shares a kernel's tasks among the threads. Each task keeps its own sums, so the threads change no result.

A ``prange`` in each kernel takes half as long again to compile. So there is only one, which calls kernels by address.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from llvmlite import ir
from numba import cfunc, config, get_num_threads, njit, prange, set_num_threads, types
from numba.core import cgutils
from numba.extending import intrinsic

Kernel = Callable[..., None]

inner = partial(njit, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)  # never called from Python


def take_torchs_threads() -> None:
    threads = torch.get_num_threads()
    set_num_threads(min(threads, config.NUMBA_NUM_THREADS))
    torch.set_num_threads(threads)  # the two share OpenMP, and Numba starts it with every core


@intrinsic
def _call(_: Any, function: Any, start: Any, stop: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(cgutils.intp_t, [cgutils.intp_t] * 3)
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])

    return types.intp(*[types.intp] * 4), generate


@inner(parallel=True)
def _share_out(tasks: int, function: int, arguments: int) -> int:
    threads, done = get_num_threads(), 0
    for number in prange(threads):
        thread = types.intp(number)
        done += _call(function, tasks * thread // threads, tasks * (thread + 1) // threads, arguments)
    return done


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


def in_parallel(function: Kernel) -> Kernel:
    """A kernel of ``(tasks, ...)`` that runs ``function(task, ...)`` for each task."""
    one_task = inner(function, forceinline=True)

    @cache  # which also keeps the code at its address
    def some_tasks(kinds: Any) -> Any:
        @cfunc(types.intp(types.intp, types.intp, types.CPointer(kinds)))
        def run(start: int, stop: int, pointer: Any) -> int:
            arguments = _borrowed(pointer)
            for task in range(start, stop):
                one_task(task, *arguments)
            return stop - start

        return run

    @intrinsic
    def addresses(_: Any, arguments: Any) -> Any:
        """Of the code for these arguments, and of the arguments."""
        kind, code = types.UniTuple(types.intp, 2), cgutils.intp_t(some_tasks(arguments).address)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            place = builder.ptrtoint(cgutils.alloca_once_value(builder, values[0]), cgutils.intp_t)
            return context.make_tuple(builder, kind, (code, place))

        return kind(arguments), generate

    @njit(no_cfunc_wrapper=True)
    def kernel(tasks: int, *arguments: Any) -> None:
        if _share_out(tasks, *addresses(arguments)) < tasks:  # a cfunc that fails returns 0
            raise MemoryError("A kernel could not allocate its buffers.")

    return kernel
