"""What `explain` says of a fused function."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dpreduce._core.dtypes import name_of
from dpreduce._core.pickling import result_type
from dpreduce._core.plan import Plan


@result_type
class Stored(NamedTuple):
    """An array that a kernel writes."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    why: str
    is_result: bool  # it leaves the kernels, for the caller or for the array library


@result_type
class FusedStep(NamedTuple):
    text: str
    plan: Plan | None = None  # None for a call of the array library
    stored: tuple[Stored, ...] = ()


@result_type
@dataclass(frozen=True)
class FusedPlan:
    """The steps of a fused function, in order. Printing it gives a summary."""

    steps: tuple[FusedStep, ...]

    @property
    def kernels(self) -> tuple[Plan, ...]:
        return tuple(step.plan for step in self.steps if step.plan)

    @property
    def temporaries(self) -> tuple[Stored, ...]:
        """What is stored only for later kernels."""
        return tuple(x for step in self.steps for x in step.stored if not x.is_result)

    def __str__(self) -> str:
        lines = [f"backend   {plan.backend} on {plan.device}" for plan in self.kernels[:1]]
        kernels = 0
        for text, plan, stored in self.steps:
            kernels += bool(plan)
            lines.append(f"{f'kernel {kernels}' if plan else 'library':<9} {text}")
            if plan:
                sizes = f"{plan.results:,} x {plan.length:,}"
                lines.append(f"{'':<9} {plan.kernel} on {sizes}: {plan.why}")
            for name, shape, dtype, why, _ in stored:
                size = (
                    f"{name_of(dtype)} {list(shape)}, {math.prod(shape) * dtype.itemsize:,} bytes"
                )
                lines.append(f"{'':<9} stores {name}, {size}: {why}")
        return "\n".join(lines) or "nothing is computed"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))
