"""Writes to the function's own arrays. The storage gets a new value, which its views see."""

from collections.abc import Sequence
from typing import Any

from dpreduce._core.dtypes import can_cast, dtype_of, name_of
from dpreduce._core.layout import broadcasts
from dpreduce._graph import graph
from dpreduce._recording import errors
from dpreduce._recording.errors import Unfused
from dpreduce._recording.nodes import Node
from dpreduce._recording.operands import as_node, operand, spread
from dpreduce._recording.trace import Trace
from dpreduce._recording.traced import Traced


def _require_writable(target: Traced) -> None:
    """A view that is all that is left of its array becomes an array of its own."""
    storage = target._storage
    if storage.argument:
        raise errors.writes_argument(storage.argument)
    steps = {step.operation for view in storage.views.values() for step in view._path}
    if any(step.operation in (graph.BROADCAST, graph.DIAGONAL) for step in target._path):
        raise errors.writes_alias()
    if storage.aliased or (graph.RESHAPE in steps and len(storage.views) > 1):
        raise errors.writes_alias()
    if target._path and len(storage.views) == 1:
        storage.node, storage.slot, target._path = target._node, None, ()


def detach(trace: Trace, targets: Sequence[Traced], others: Sequence[Traced]) -> None:
    """Gives each target's storage a real array that no node reads yet, for the library to write."""
    for target in targets:
        _require_writable(target)
    storages = list(dict.fromkeys(target._storage for target in targets))
    trace.make_real(x for x in others if x._storage not in storages)
    for storage, slot in zip(storages, trace.computed([x.node for x in storages]), strict=True):
        storage.node = Node(graph.INPUT, storage.node.code, storage.node.shape, (), slot)
        # NumPy would hand the library a scalar.
        storage.slot = slot if slot.view.shape else slot._replace(real=slot.view.array)
        trace.is_volatile |= not slot.view.shape


def assign(trace: Trace, target: Traced, value: Any) -> None:
    """target[...] = value. It raises Unfused if that is a part of an array."""
    _require_writable(target)
    source = operand(trace, value)
    shape = source.shape if type(source) is Traced else ()
    if target._path or not broadcasts(shape, target.shape):
        raise Unfused
    node = spread(trace, as_node(trace, source, target._code), target.shape)
    target._storage.node, target._storage.slot = node, None


def require_fit(target: Traced, result: Traced) -> None:
    if not can_cast(result._code, target._code, "same_kind"):
        names = (name_of(dtype_of(x._code)) for x in (result, target))
        raise TypeError(f"cannot cast {next(names)} to {next(names)} with the rule 'same_kind'")
    if not broadcasts(result.shape, target.shape):
        raise ValueError(f"a result of shape {result.shape} does not fit the shape {target.shape}")
