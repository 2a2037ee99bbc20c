"""What a trace leaves: stages that are taken again for each call with such arguments."""

import functools
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from dpreduce._arrays import kind_of
from dpreduce._arrays.base import View
from dpreduce._core.codes import COMPLEX, part_of
from dpreduce._core.dtypes import rounded
from dpreduce._core.options import Options
from dpreduce._graph import graph
from dpreduce._graph.casts import HALVES
from dpreduce._graph.prepare import FuseRequest
from dpreduce._kernels.images import KernelUnavailable
from dpreduce._recording import trees
from dpreduce._recording.scalars import Entry, Tape, replayed
from dpreduce._runtime import engine
from dpreduce._runtime.program import Program, Site

# The real arrays of a call, each as the user's code would see it and with its view.
Slots = dict[int, tuple[Any, View]]
_PACKERS = {"f4": struct.Struct("=f4x").pack, "f8": struct.Struct("=d").pack}


class ViewStep(NamedTuple):
    operation: str
    shape: tuple[int, ...]
    detail: Any = None

    def on(self, real: Any, module: Any) -> Any:
        if self.operation == graph.INDEX:
            return real[(*map(_as_key, self.detail), ...)]
        if self.operation == graph.DIAGONAL:
            return module.diagonal(real, 0, -2, -1)
        name = "broadcast_to" if self.operation == graph.BROADCAST else self.operation
        return getattr(module, name)(real, self.shape if self.detail is None else self.detail)


def _as_key(entry: int | range | None) -> Any:
    if not isinstance(entry, range):
        return entry
    return slice(entry.start, entry.stop if entry.stop >= 0 else None, entry.step)


class Reference:
    """Stands for a view of a slot's array, among a call's arguments or a function's results."""

    def __init__(self, slot: int, path: Sequence[ViewStep], module: Any) -> None:
        self.slot, self.path, self.module = slot, path, module

    def real(self, slots: Slots) -> Any:
        found = slots[self.slot][0]
        for step in self.path:
            found = step.on(found, self.module)
        return found


class Number:
    """Likewise for a float argument. Unlike an Entry, it is no tuple."""

    def __init__(self, entry: Entry) -> None:
        self.position = entry.position


def filled(template: Any, slots: Slots, values: Sequence[Any]) -> Any:
    if type(template) is Reference:
        return template.real(slots)
    if trees.is_container(template):
        return trees.mapped(functools.partial(filled, slots=slots, values=values), template)
    return values[template.position] if type(template) is Number else template


def slots_in(template: Any) -> list[int]:
    return [x.slot for x in trees.leaves(template) if type(x) is Reference]


def words_of(number: Any, code: str) -> bytes:
    if type(number) is float and (code == "f8" or (code == "f4" and abs(number) < 1e38)):
        return _PACKERS[code](number)  # far quicker than NumPy
    if code in COMPLEX:
        return words_of(number.real, part_of(code)) + words_of(number.imag, part_of(code))
    held = rounded(number, code)
    return (held.astype("f4") if code in HALVES else held).tobytes().ljust(8, b"\0")


def alignment_of(view: View) -> int:
    """The most that a plan can make use of."""
    return 1 if view.backend == "host" else 16


class Kernels:
    """The layouts of its inputs are those that it was traced with."""

    def __init__(
        self,
        traced: graph.Graph,
        options: Options,
        inputs: dict[str, int],
        numbers: Sequence[tuple[Any, str]],
        outputs: Sequence[int],
    ) -> None:
        self.request, self.options = FuseRequest(traced), options
        self.inputs, self.outputs, self.reads = inputs, outputs, list(inputs.values())
        self.words = [b"" if type(x) is Entry else words_of(x, code) for x, code in numbers]
        self.changing = [
            (k, x.position, code) for k, (x, code) in enumerate(numbers) if type(x) is Entry
        ]
        self.program: Program | None = None

    def prepare(self, slots: Slots) -> None:
        views = {name: slots[slot][1] for name, slot in self.inputs.items()}
        first = slots[self.reads[0]][1]
        described = tuple((name, x.described(alignment_of(first))) for name, x in views.items())
        with suppress(KernelUnavailable):
            site = Site(first.backend, first.place, self.options)
            self.program = engine.prepare(self.request, site, described)

    def run(self, slots: Slots, values: Sequence[Any]) -> None:
        views, words, results = {}, self.words, None
        for name, slot in self.inputs.items():
            views[name] = slots[slot][1]
        if self.changing:
            words = words.copy()
            for k, position, code in self.changing:
                words[k] = words_of(values[position], code)
        scalars = b"".join(words)
        try:
            if self.program:
                results = engine.new_results(self.program, views, scalars)
        except KernelUnavailable:
            pass  # the engine moves it to the host
        results = results or engine.run(self.request, self.options, views, scalars=scalars)[1] or []
        for k, view in enumerate(results):
            slots[self.outputs[k]] = view.kind.present(view), view


class Changed(Exception):
    """A call of the array library gave arrays of other shapes or types than in the trace."""


def layout_of(real: Any, view: View) -> tuple[Any, ...]:
    return type(real), view.place, view.described(alignment_of(view))


class LibraryCall:
    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, Any]) -> None:
        self.function, self.arguments, self.reads = function, arguments, slots_in(arguments)
        # For each leaf of its result: its slot and layout, or None if it is not needed.
        self.outputs: list[tuple[int, tuple[Any, ...]] | None] = []

    def result(self, slots: Slots, values: Sequence[Any]) -> Any:
        args, kwargs = filled(self.arguments, slots, values)
        return self.function(*args, **kwargs)

    def run(self, slots: Slots, values: Sequence[Any]) -> None:
        results = list(trees.leaves(self.result(slots, values)))
        if len(results) != len(self.outputs):
            raise Changed
        for real, expected in zip(results, self.outputs, strict=True):
            if expected:
                view = kind_of(real).view(real)
                if layout_of(real, view) != expected[1]:
                    raise Changed
                slots[expected[0]] = real, view


Stage = Kernels | LibraryCall


class Recording:
    def __init__(self, stages: Sequence[Stage], tape: Tape, results: Any) -> None:
        self.arithmetic, self.results = tape.steps, results
        needed, self.stages = set(slots_in(results)), list[tuple[Stage, list[int]]]()
        for stage in reversed(stages):
            last_used = [slot for slot in dict.fromkeys(stage.reads) if slot not in needed]
            needed.update(last_used)
            self.stages.append((stage, last_used))
        self.stages.reverse()

    def run(self, slots: Slots, values: list[Any]) -> Any:
        if self.arithmetic:
            replayed(self.arithmetic, values)
        for stage, last_used in self.stages:
            stage.run(slots, values)
            for slot in last_used:
                del slots[slot]
        return filled(self.results, slots, values)


def is_array(value: Any) -> bool:
    """Of a library whose functions can be traced."""
    kind = type(value)
    if kind in (np.ndarray, np.memmap):
        return True
    package = kind.__module__.partition(".")[0]
    return kind.__name__ in _ARRAY_TYPES.get(package, ())


_ARRAY_TYPES = {
    "dpnp": ("dpnp_array", "usm_ndarray"),
    "dpctl": ("usm_ndarray",),
    "cupy": ("ndarray",),
}
