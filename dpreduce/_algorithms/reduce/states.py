"""An operator's states as bytes in the host's memory, which have one layout on every back end.

Under `collecting`, a public function leaves its states here in place of giving a result. Under
`finishing` it reads no array, and makes its result from such states.
"""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from dpreduce._algorithms.reduce import settings as _recipe
from dpreduce._algorithms.reduce.planner.cpu import plan_for_states
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._backends import host
from dpreduce._core import options as _options
from dpreduce._core.layout import Dim, Layout, Shifts
from dpreduce._core.options import COLLECT, FINISH, Options
from dpreduce._core.plan import Task
from dpreduce._kernels.catalogue import Types
from dpreduce._kernels.problem import pack


class States(NamedTuple):
    """One state for each result, in C order."""

    operator: str
    element: str
    value: str
    data: np.ndarray

    @property
    def kind(self) -> tuple[str, str]:
        """States of one kind can merge."""
        return self.operator, self.value


States.__module__ = "dpreduce._states"  # as stored pickles have it

pending: ContextVar[list[States]] = ContextVar("dpreduce_states")


@contextmanager
def _exchanging(states: list[States], options: Options) -> Iterator[None]:
    token = pending.set(states)
    try:
        with _options.override(**options._asdict()):
            yield
    finally:
        pending.reset(token)


@contextmanager
def collecting(*, dry: bool = False) -> Iterator[list[States]]:
    """A dry run reads nothing, and only tells which states there would be."""
    found: list[States] = []
    with _exchanging(found, _options.current.get()._replace(states=COLLECT, explain=dry)):
        yield found


@contextmanager
def finishing(states: Iterable[States]) -> Iterator[None]:
    with _exchanging(list(states), _on_host()._replace(states=FINISH)):
        yield


def unforced() -> AbstractContextManager[None]:
    """For a call on the host amid the work of a device."""
    return _options.override(**_on_host()._asdict())


def merged(early: States, late: States, offset: int) -> States:
    """`offset` is the index of the later states' first element."""
    if not early.data.size:
        return early
    types, options = Types(early.element, early.value), _on_host()
    size = host.state_bytes(early.operator, types)
    kept = Dim(early.data.size // size, 0, size)
    task = Task(early.operator, types, Layout((kept,), (Dim(1, 0, 0),), Shifts(0, 0, 0, 0)), 1, 0)
    plan = plan_for_states(task, host.describe(None, options), options, copies=2)
    launch = host.prepare(plan, pack(plan, _recipe.pack_merging(offset)), None, options)
    both, result = np.concatenate([early.data, late.data]), np.empty_like(early.data)
    launch(NUMPY.view(both), NUMPY.view(result), None, None)
    return early._replace(data=result)


def _on_host() -> Options:
    """Options that are forced on a device have no meaning for a merge."""
    return Options(threads=_options.current.get().threads)
