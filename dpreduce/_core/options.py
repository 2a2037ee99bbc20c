"""Settings that hold for the calls inside a `with` block, in one thread or task."""

import operator
from contextlib import AbstractContextManager, ContextDecorator
from contextvars import ContextVar
from typing import Any, NamedTuple, get_args

from dpreduce._core.devices import Device
from dpreduce._core.help import documented
from dpreduce._core.names import (
    Barrier,
    Finish,
    Strategy,
)
from dpreduce._core.pickling import result_type

STRATEGIES: tuple[str, ...] = get_args(Strategy)
FINISHES: tuple[str, ...] = get_args(Finish)
BARRIERS: tuple[str, ...] = get_args(Barrier)
_TEXTS = {
    "strategy": 'str, optional: What reduces one result: "item", "sub_group", "work_group", '
    '"tree" or "cooperative".',
    "finish": 'str, optional: How work-groups that share a result combine: "two_pass", '
    '"last_group", "atomic" or "cluster".',
    "barrier": 'str, optional: Where cooperating teams meet: "named" or "work_group".',
    "threads": "int, optional: The most CPU threads that a call computes on.",
    "matrix_unit": "bool, optional: Whether `gemm` multiplies on tensor cores or XMX.",
}


class Options(NamedTuple):
    strategy: str | None = None
    finish: str | None = None
    threads: int | None = None
    barrier: str | None = None
    matrix_unit: bool | None = None
    # The rest are not public.
    lines: str | None = None
    instruction_set: str | None = None
    loaded: bool = False  # use a loader even where a ready-made kernel would do
    device: Device | None = None  # plan as if for this one
    explain: bool = False  # return the plan, and run nothing

    def unforced(self) -> "Options":
        """For work on the host amid that of a device, where forced options have no meaning."""
        return Options(threads=self.threads)


current: ContextVar[Options] = ContextVar("dpreduce_options", default=Options())  # noqa: B039


# What each open block will restore.
_outer: ContextVar[tuple[Options, ...]] = ContextVar("dpreduce_outer_options", default=())


@result_type
class override(ContextDecorator):
    """It keeps no state of its own, so it can be entered again, nested and shared by threads."""

    def __init__(self, **settings: Any) -> None:
        self._settings = settings

    def __enter__(self) -> None:
        outer = current.get()
        _outer.set((*_outer.get(), outer))
        current.set(outer._replace(**self._settings))

    def __exit__(self, *exception: object) -> None:
        *others, outer = _outer.get()
        current.set(outer)
        _outer.set(tuple(others))


@documented("context manager: It can be used again, and as a decorator.", _TEXTS)
def options(
    *,
    strategy: Strategy | None = None,
    finish: Finish | None = None,
    barrier: Barrier | None = None,
    threads: int | None = None,
    matrix_unit: bool | None = None,
) -> AbstractContextManager[None]:
    """Forces the planner's choices inside a `with` block, for this thread or task.

    Blocks nest, and None keeps the enclosing setting. A call that a forced option cannot serve
    raises ValueError.

    Examples
    --------
    >>> with dr.options(finish="two_pass"):
    ...     plan = dr.explain(dr.sum, np.ones(100_000))
    >>> plan.finish
    'two_pass'
    """
    for name, value, known in (
        ("strategy", strategy, STRATEGIES),
        ("finish", finish, FINISHES),
        ("barrier", barrier, BARRIERS),
    ):
        if value is not None and value not in known:
            raise ValueError(f"unknown {name} {value!r}; choose from {', '.join(known)}")
    if threads is not None:
        threads = operator.index(threads)
        if threads < 1:
            raise ValueError(f"threads must be at least 1, got {threads}")
    if not isinstance(matrix_unit, bool | None):
        raise TypeError(f"matrix_unit must be True, False or None, not {matrix_unit!r}")
    settings = {
        "strategy": strategy,
        "finish": finish,
        "barrier": barrier,
        "threads": threads,
        "matrix_unit": matrix_unit,
    }
    return override(**{name: value for name, value in settings.items() if value is not None})
