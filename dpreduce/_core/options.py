"""Settings that hold for the calls inside a `with` block, in one thread or task."""

import operator
from contextlib import AbstractContextManager, ContextDecorator
from contextvars import ContextVar
from typing import Any, NamedTuple

from dpreduce._core.devices import Device

STRATEGIES = ("item", "sub_group", "work_group", "tree", "cooperative")
FINISHES = ("two_pass", "last_group", "atomic", "cluster")
BARRIERS = ("named", "work_group")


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


def options(
    *,
    strategy: str | None = None,
    finish: str | None = None,
    barrier: str | None = None,
    threads: int | None = None,
    matrix_unit: bool | None = None,
) -> AbstractContextManager[None]:
    """Force the planner's hand inside a `with` block, for this thread or task.

    Blocks nest, and None keeps the enclosing setting. The object can be used again. A
    reduction that a forced option cannot serve raises ValueError.

    Args:
        strategy: Who reduces one result: "item", "sub_group", "work_group", "tree" or
            "cooperative".
        finish: How work-groups that share a result combine: "two_pass", "last_group", "atomic" or
            "cluster".
        barrier: Where the teams of a cooperative reduction meet: "named" or "work_group".
        threads: The most CPU threads that a call computes on.
        matrix_unit: Whether `gemm` multiplies on tensor cores or XMX.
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
