"""Finds out whether the operands of `x[key] = value` or `x += value` are temporaries.

A temporary cannot be used again, so the write need not save it although it reads the old elements
of `x`. The counts of references are learnt from trial statements, as they differ between versions
of Python. Where a variable cannot be told from a temporary, everything counts as a variable.
"""

import opcode
import sys
from types import FrameType
from typing import Any


def holders(key: Any, value: Any) -> tuple[Any, int, int]:
    """The instruction that called `__setitem__` or an operator, and the references to the
    arguments. An explicit call holds those in another way than a statement does."""
    caller = sys._getframe(1).f_back
    instruction = caller and caller.f_code.co_code[caller.f_lasti]
    return instruction, sys.getrefcount(key), sys.getrefcount(value)


def _learnt() -> dict[Any, tuple[int, int]]:
    seen = []

    class Trial:
        def __setitem__(self, key: Any, value: Any) -> None:
            seen.append(holders(key, value))

        def __iadd__(self, value: Any) -> Any:
            seen.append(holders(None, value))
            return self

        __isub__ = __imul__ = __itruediv__ = __iadd__

    trial, key, value, start = Trial(), object(), object(), 1
    trial[start:] = object()
    trial[start:] = value
    trial[object()] = object()
    trial[key] = value
    trial += object()
    trial += value
    trial -= object()
    trial -= value
    trial *= object()
    trial *= value
    trial /= object()
    trial /= value
    pairs = zip(seen[::2], seen[1::2], strict=True)
    return {x[0]: x[1:] if x[2] < named[2] else (0, 0) for x, named in pairs}


_COUNTS = _learnt()
is_statement = _COUNTS.__contains__  # takes an instruction


def is_operator(frame: FrameType) -> bool:
    """Whether the frame is in the middle of a binary operator or a comparison."""
    instruction = opcode.opname[frame.f_code.co_code[frame.f_lasti]]
    return instruction.startswith(("BINARY", "INPLACE", "COMPARE"))


def among(instruction: Any, *counts: int) -> tuple[bool, bool]:
    """For the key and the value, from what `holders` gave inside the method."""
    usual = _COUNTS.get(instruction, (0, 0))
    return counts[0] == usual[0], counts[1] == usual[1]
