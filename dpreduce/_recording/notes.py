"""Collects a call's steps for `explain`, with the names and numbers that the function has."""

import inspect
import itertools
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from types import FrameType
from typing import Any

from dpreduce._arrays.base import View
from dpreduce._graph import views
from dpreduce._graph.node import NUMBER, Form, Node, number_in
from dpreduce._graph.plan import FusedPlan, FusedStep
from dpreduce._graph.work import Memory, Work, input_name
from dpreduce._recording import trees

# An input, a number, or an array that a kernel stores.
_NAME = re.compile(r"@\d+@|\$\d+\$|\bt\d+")


class Notes:
    _call: FrameType | None = None
    _arguments: dict[str, None]

    def __init__(self) -> None:
        self.steps: list[FusedStep] = []
        self._names = (f"t{number}" for number in itertools.count(1))
        self.argument_names: dict[int, str] = {}  # by the ids of the arrays
        self._forms: dict[Memory, Form] = {}  # of the whole array that each name stands for
        self._originals: dict[tuple[int, Form], tuple[View, View]] = {}

    def name_of(self, memory: Memory, address: int, form: Form) -> str:
        memory.name = memory.name or next(self._names)
        whole, offset = self._forms.get(memory, memory.form), address - memory.address
        return memory.name + views.subscript(whole.shape, whole.strides, offset, form)

    def name_arguments(self, function: Any, args: Any, kwargs: Any) -> None:
        with suppress(TypeError, ValueError):  # not every function tells its signature
            bound = inspect.signature(function).bind(*args, **kwargs)
            for name, value in reversed(bound.arguments.items()):
                for array in trees.leaves(value):
                    self.argument_names[id(array)] = name
                    if buffer := getattr(array, "_buffer", None):
                        buffer.memory.name = name

    def add_kernels(self, work: Work, made: Sequence[tuple[Node, Memory]]) -> None:
        names = {
            input_name(k): self.name_of(x.data[0], x.data[1], x.step.form)
            for k, x in enumerate(work.inputs)
        }
        word = 0
        for node in (x for x in work.nodes if x.step.operation is NUMBER):
            names[f"${word}$"], word = f"{number_in(node).item():.6g}", word + len(node.data) // 8

        def named(found: re.Match[str]) -> str:
            return names.get(found[0]) or names.setdefault(found[0], next(self._names))

        plan, results = work.explained()
        for text, kernel, stored in plan.steps:
            text = _NAME.sub(named, text)
            stored = tuple(x._replace(name=_NAME.sub(named, x.name)) for x in stored)
            self.steps.append(FusedStep(text, kernel, stored))
        for (node, memory), name in zip(made, results, strict=False):
            memory.name, self._forms[memory] = names.get(name, ""), node.step.form

    def add_call(self, name: str, arguments: Iterable[str], results: Sequence[str]) -> None:
        call = f"{name.lstrip('.')}({', '.join(arguments)})"
        self.steps.append(FusedStep(f"{', '.join(results)} = {call}" if results else call))

    def add_use(self, call: FrameType, argument: str) -> None:
        """For a call of dpnp that has no hook, and shows only by asking for its arrays' memory."""
        if call is not self._call:
            self._call, self._arguments, self._place = call, {}, len(self.steps)
        else:
            del self.steps[self._place]
        self._arguments[argument], self._place = None, len(self.steps)
        self.add_call(call.f_code.co_name, self._arguments, ())

    def name_for_result(self) -> str:
        """An array that is met for the first time after such a call is taken for its result."""
        name = next(self._names)
        if self._call:
            self.steps[self._place], self._call = (
                FusedStep(f"{name} = {self.steps[self._place].text}"),
                None,
            )
        return name

    def before_writing(self, memory: Memory, address: int, form: Form) -> None:
        """Saves elements that are older than the call, for `undo_writes`."""
        if form.writable and not memory.is_new and (address, form) not in self._originals:
            target = memory.view(address, form)
            saved = target.kind.empty(form.shape, form.dtype, target)
            target.kind.assign(saved, target)
            self._originals[address, form] = target, saved

    def undo_writes(self) -> None:
        for target, saved in reversed(self._originals.values()):
            target.kind.assign(target, saved)

    def plan(self) -> FusedPlan:
        return FusedPlan(tuple(self.steps))
