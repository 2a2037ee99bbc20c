"""Collects a trace's steps for `explain`, with the names and numbers that the function has."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from dpreduce._core.codes import COMPLEX
from dpreduce._graph.plan import FusedPlan, FusedStep
from dpreduce._recording.nodes import Slot
from dpreduce._recording.recording import Kernels
from dpreduce._recording.scalars import Entry
from dpreduce._runtime import engine

# An input, a number, or an array that a kernel stores.
_NAME = re.compile(r"@\d+@|\$\d+\$|\bt\d+")


class Notes:
    def __init__(self) -> None:
        self.steps: list[FusedStep] = []
        self._names = (f"t{number}" for number in itertools.count(1))

    def new_name(self) -> str:
        return next(self._names)

    def add_kernels(
        self,
        stage: Kernels,
        inputs: Mapping[str, Slot],
        numbers: Sequence[tuple[Any, str]],
        floats: Sequence[Any],
    ) -> list[str]:
        """Returns the names of their results."""
        views = {name: slot.view for name, slot in inputs.items()}
        plan: Any = engine.run(stage.request, stage.options._replace(explain=True), views)[0]
        names = {name: slot.name for name, slot in inputs.items()}
        words = itertools.accumulate((1 + (code in COMPLEX) for _, code in numbers), initial=0)
        for word, (x, _) in zip(words, numbers, strict=False):
            names[f"${word}$"] = f"{floats[x.position] if type(x) is Entry else x:.6g}"

        def named(found: re.Match[str]) -> str:
            return names.get(found[0]) or names.setdefault(found[0], self.new_name())

        for text, kernel, stored in plan.steps:
            text = _NAME.sub(named, text)
            stored = tuple(x._replace(name=_NAME.sub(named, x.name)) for x in stored)
            self.steps.append(FusedStep(text, kernel, stored))
        results = [x.name for x in stage.program.results] if stage.program else []
        return [names.get(x, "an array") for x in results] or ["an array"] * len(stage.outputs)

    def add_call(self, name: str, arguments: Sequence[str], results: Sequence[str]) -> None:
        call = f"{name.lstrip('.')}({', '.join(arguments)})"
        self.steps.append(FusedStep(f"{', '.join(results)} = {call}" if results else call))

    def plan(self) -> FusedPlan:
        return FusedPlan(tuple(self.steps))
