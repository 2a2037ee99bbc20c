"""Runs reductions over groups whose labels or offsets are already views."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from dpreduce._arrays.base import View
from dpreduce._core.options import current
from dpreduce._functions.call import bound
from dpreduce._functions.named import Calls
from dpreduce._plans.groups import indices
from dpreduce._plans.groups.prepare import INDICES, GroupRequest
from dpreduce._plans.reduce.prepare import Initial
from dpreduce._runtime import engine
from dpreduce._runtime.arguments import view_of


class Grouping(NamedTuple):
    indices: View  # labels or offsets
    axes: tuple[int, ...]
    groups: int
    by_segments: bool = False
    is_checked: bool = True  # no label is too large


def reduced(calls: Calls, grouping: Grouping, fill_value: Any = None) -> Any:
    """The return value, or the first call's plan if that is all that is wanted."""
    fill, found = None if fill_value is None else Initial.of(fill_value, "fill_value"), []
    for call in calls.calls:
        reduction, inputs = bound(call._replace(axis=None), view_of(call.array), None)[0]
        request = GroupRequest(reduction, *grouping[1:4], fill, not grouping.is_checked)
        # Only an Operator's call gives several results.
        gather = None if calls.gives_one or len(calls.calls) > 1 else calls.gather
        ending: engine.Ending | None = gather and engine.Gathered(gather)
        if not grouping.is_checked:
            ending = functools.partial(_require_room, grouping.groups, ending)
        found.append(engine.call(request, inputs | {INDICES: grouping.indices}, ending=ending))
        if current.get().explain or gather:
            return found[0]
    return calls.gather(*found)


def _require_room(
    size: int, then: engine.Ending | None, results: list[View], inputs: Mapping[str, View]
) -> Any:
    """The kernel's last result is a flag, which it raises for a label that is too large."""
    if results[-1].kind.item(results[-1]):
        raise indices.too_large(inputs[INDICES], size)
    return then and then(results[:-1], inputs)
