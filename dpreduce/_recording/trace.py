"""One run of a function on traced arrays. It is also a real call: kernels run as soon as the array
library needs their results."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any
from weakref import WeakSet, WeakValueDictionary

import numpy as np

from dpreduce._arrays.base import View
from dpreduce._core.dtypes import code_of
from dpreduce._core.options import Options
from dpreduce._graph import graph
from dpreduce._recording import errors, nodes, trees
from dpreduce._recording.library import library_of
from dpreduce._recording.nodes import Node, Slot
from dpreduce._recording.notes import Notes
from dpreduce._recording.recording import Kernels, Number, Reference, Slots, Stage, is_array
from dpreduce._recording.scalars import Scalar, Tape
from dpreduce._recording.traced import Storage, Traced
from dpreduce._runtime.program import Site

DEEPEST = 256  # a longer chain is computed, so that the arrays behind it can be freed
WORTH_KEEPING = 12  # the depth from which later kernels should not compute a value again
Dispatch = Callable[["Trace", str, Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]


class Trace:
    def __init__(
        self, real: Any, view: View, floats: Sequence[Any], options: Options, dispatch: Dispatch
    ) -> None:
        """It takes the first array. That is the slot with the number 0."""
        self.options, self.explains = options._replace(explain=False), options.explain
        self.library = library_of(view, Site(view.backend, view.place, options).device().fp64)
        self.first, self.tape = Slot(0, real, view, ""), Tape(floats)
        self.array_type: type = type(real) if is_array(real) else np.ndarray
        self.stages: list[Stage] = []
        self.notes = Notes()
        self.checks: list[tuple[Traced, Callable[[Any], None]]] = []
        self.is_open = True
        self.is_volatile = False  # it has used values that a replay would not look up again
        self._dispatch, self._slot_numbers = dispatch, itertools.count()
        self._known: WeakValueDictionary[Any, Node] = WeakValueDictionary()
        self._storages: WeakSet[Storage] = WeakSet()

    def require_open(self) -> None:
        if not self.is_open:
            raise errors.escaped()

    def dispatch(
        self, name: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        self.require_open()
        result = self._dispatch(self, name, function, args, kwargs)
        if type(result) is Traced and result._storage.node.depth > DEEPEST:
            self.make_real([Traced(self, result._storage)])
        return result

    def node(
        self,
        operation: str,
        code: str,
        shape: tuple[int, ...],
        operands: tuple[Node, ...] = (),
        detail: Any = None,
    ) -> Node:
        """Equal work is one node."""
        key: Any = operation, code, shape, operands, repr(detail) if not operands else detail
        if (node := self._known.get(key)) is None:
            node = self._known[key] = Node(operation, code, shape, operands, detail)
            node.key = key
        return node

    def array(self, node: Node, slot: Slot | None = None, argument: str | None = None) -> Traced:
        self._storages.add(storage := Storage(node, slot, argument))
        return Traced(self, storage)

    def slot(self, real: Any, view: View, name: str) -> Slot:
        return Slot(next(self._slot_numbers), real, view, name)

    def holding(self, slot: Slot, *, is_argument: bool = False) -> Traced:
        code = code_of(slot.view.dtype, "dpreduce.fuse does not support arrays of type")
        node = Node(graph.INPUT, code, slot.view.shape, (), slot)
        return self.array(node, slot, slot.name if is_argument else None)

    def computed(self, results: Sequence[Node], *, runs: bool = True) -> list[Slot]:
        """Runs kernels that make a new array of each node."""
        whole, inputs, numbers = nodes.flattened(results, self.first)
        outputs = [next(self._slot_numbers) for _ in results]
        numbered = {name: slot.number for name, slot in inputs.items()}
        stage = Kernels(whole, self.options, numbered, numbers, outputs)
        slots: Slots = {slot.number: (slot.real, slot.view) for slot in inputs.values()}
        stage.prepare(slots)
        names = ["an array"] * len(outputs)
        if self.explains:
            names = self.notes.add_kernels(stage, inputs, numbers, self.tape.values)
        if not runs:
            return []
        stage.run(slots, self.tape.values)
        self.stages.append(stage)
        return [Slot(k, *slots[k], name) for k, name in zip(outputs, names, strict=True)]

    def make_real(self, arrays: Iterable[Traced], *, last: bool = False) -> dict[int, Slot]:
        """Returns, by each array's id, the slot of one whose storage has none."""
        wanted = {id(x): x for x in arrays if not x._storage.slot}
        results = [x._node for x in wanted.values()]
        if not results:
            return {}
        kept = [] if last else self._worth_keeping(results)
        slots = self.computed([*results, *kept], runs=not (last and self.explains))
        for node, slot in zip([*results, *kept], slots, strict=False):
            if node.operation != graph.INPUT:
                self._known.pop(node.key, None)
                node.become_input(slot)
        for x, slot in zip(wanted.values(), slots, strict=False):
            if not x._path:
                x._storage.slot = slot
        return dict(zip(wanted, slots, strict=False))

    def _worth_keeping(self, results: Sequence[Node]) -> list[Node]:
        """Values on the way that the function still holds, and that took a pass or much work."""
        held = {storage.node for storage in self._storages}.difference(results)
        small: set[Node] = set()  # made of reductions' results alone
        found = []
        for node in nodes.in_order(results):
            arrays = [x for x in node.operands if x.operation != graph.NUMBER]
            if node.operation == graph.REDUCE or (arrays and small.issuperset(arrays)):
                small.update([node] if node.operation != graph.BROADCAST else [])
            if node in held and (node in small or node.depth >= WORTH_KEEPING):
                found.append(node)
        return found

    def template(self, tree: Any, *, last: bool = False) -> tuple[Any, Slots]:
        """With references in place of traced values, and the real arrays that those need."""
        arrays = [x for x in trees.leaves(tree) if type(x) is Traced]
        for array in arrays:
            if array._trace is not self:
                raise errors.escaped()
        fresh, slots = self.make_real(arrays, last=last), Slots()
        if last and self.explains:
            return None, slots

        def referred(x: Any) -> Any:
            if type(x) is Scalar:
                return Number(x._entry) if x._tape is self.tape else x._pinned()
            if type(x) is not Traced:
                return x
            slot, path = (fresh[id(x)], ()) if id(x) in fresh else (x._storage.slot, x._path)
            assert slot
            slots[slot.number] = slot.real, slot.view
            return Reference(slot.number, path, self.library.module)

        return trees.mapped(referred, tree), slots

    def exposed(self, array: Traced) -> Any:
        """The real array, for code that cannot be followed."""
        self.require_open()
        self.is_volatile = True
        reference, slots = self.template(array)
        return reference.real(slots)
