"""The short way for a call that has been made before.

A call is known by all its arguments, less its arrays' data. If all that it did was one
`engine.call` on those very arrays, its program is kept, and the next such call goes straight there.
"""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from dpreduce import _native
from dpreduce._arrays import GLANCES
from dpreduce._core import tuning
from dpreduce._core.options import current
from dpreduce._kernels import images
from dpreduce._runtime import engine
from dpreduce._runtime.replay import Replay, replay_of

P = ParamSpec("P")
R = TypeVar("R")
KEPT_CALLS = 1024

_known: dict[tuple[Any, ...], Replay] = {}
caches: list[dict[Any, Any]] = [_known]  # all that hold programs


def _run_and_remember(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    key: tuple[Any, ...] | None = None,
    arrays: tuple[Any, ...] = (),
    addresses: tuple[int, ...] = (),
) -> Any:
    if key is None:
        return function(*args, **kwargs)
    result, made = engine.watched(function, args, kwargs)
    if made and (replay := replay_of(made, arrays, addresses)):
        if len(_known) >= KEPT_CALLS:
            _known.clear()
        _known[key] = replay
    return result


# Takes (function, args, kwargs). The function may look at its arrays' data only through the engine.
run = functools.partial(_native.repeat, _known, GLANCES, current, _run_and_remember)


def repeatable(function: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(function)
    def repeated(*args: P.args, **kwargs: P.kwargs) -> Any:
        return run(function, args, kwargs)

    return repeated


def forget_plans() -> None:
    for cache in caches:
        cache.clear()
    engine.prepare.cache_clear()
    tuning.with_saved_table.cache_clear()


images.on_too_much_code.append(forget_plans)
