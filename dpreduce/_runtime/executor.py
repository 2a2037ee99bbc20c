"""Runs a program. First calls, repeated calls and fused graphs all come here."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextvars import copy_context
from dataclasses import replace
from typing import Any, cast

from dpreduce import _native
from dpreduce._arrays.base import View
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._backends import BoundKernel, Step, load_backend
from dpreduce._runtime.program import Launch, LibraryKernel, Program, Repetition
from dpreduce._runtime.tracing import calls_library

BATCH = 256  # the launches of a Repetition that are worked out at a time


class Executable:
    """A program for the arrays of one library, in one place. It holds none of the user's arrays.

    `launch(arrays, addresses, scalars)` takes, for the inputs and then for the results, the
    library's unwrapped array that owns the memory, and the address of the first element. All
    scratch is allocated first, so nothing has run if there is too little memory.
    """

    launch: Callable[[Sequence[Any], Sequence[int], bytes], None]

    def __init__(self, program: Program, input_names: Sequence[str], like: View) -> None:
        kind, backend = like.kind, load_backend(like.backend)
        like = kind.detached(like)
        names = [*input_names, *(x.name for x in (*program.results, *program.scratch))]
        places = {name: place for place, name in enumerate(names)}
        steps: list[Step] = []
        for is_bound, launches in itertools.groupby(program.launches, _is_bound):
            placed = [
                (kernel, [(places[name], offset) for name, offset in operands], scalars)
                for kernel, operands, scalars in launches
            ]
            if is_bound:
                steps += backend.steps(placed, like)
            else:
                steps += [
                    Step(operands, scalars, functools.partial(_run_unbound, program, kernel, like))
                    for kernel, operands, scalars in placed
                ]
        lender = NUMPY if like.backend == "host" else kind  # NumPy is quicker than PyTorch
        allocators: list[Any] = [lender.scratch_allocator(x.nbytes, like) for x in program.scratch]
        kernels = [cast(BoundKernel, x.kernel) for x in filter(_is_bound, program.launches)]
        if sharing := [x for x in kernels if x.has_workspace]:
            allocators.append(backend.workspace(sharing, like))
        self.program = program
        self.native = _native.Executable(len(names) - len(program.scratch), allocators, steps)
        self.launch = self.native.launch


def _is_bound(launch: Launch) -> bool:
    return not isinstance(launch.kernel, LibraryKernel | Repetition)


def _run_unbound(
    program: Program,
    kernel: Any,
    like: View,
    arrays: list[Any],
    addresses: list[int],
    scalars: bytes,
    workspace: None,
) -> None:
    if isinstance(kernel, LibraryKernel):
        pairs = zip(arrays, addresses, kernel.layouts, strict=True)
        # In a context of its own, so that no interrupt can leave the variable set.
        context = copy_context()
        context.run(calls_library.set, True)
        context.run(
            kernel.function,
            *(
                replace(like, array=array, address=at, dtype=dtype, shape=shape, strides=strides)
                for array, at, (dtype, shape, strides) in pairs
            ),
        )
        return
    launches: Iterator[Launch] = iter(kernel.launches)
    while batch := tuple(itertools.islice(launches, BATCH)):
        Executable(Program(program.plan, batch), kernel.names, like).launch(
            arrays, addresses, scalars
        )
