"""Counts, for each line of a script, what was fused, what was left to dpnp and what had to wait."""

import os
import sys
import sysconfig
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from dpreduce._recording.callers import USER, side_of
from dpreduce._recording.dpnp_uses import EXPORTS, LOOKS, READS, use_at
from dpreduce._recording.recorder import NO_KERNEL, Declined

MOST_LINES = 30
_LIBRARIES = tuple(sysconfig.get_path(x) + os.sep for x in ("stdlib", "purelib", "platlib"))
_COUNTED = "dpreduce has counted this call"  # among the variables of the call's frame


@dataclass
class Line:
    fused: int = 0
    left: Counter[str] = field(default_factory=Counter)  # by the function, with the reason
    waits: Counter[str] = field(default_factory=Counter)

    @property
    def slow_events(self) -> int:
        return self.left.total() + self.waits.total()


class Report:
    def __init__(self) -> None:
        self.lines: dict[tuple[str, int], Line] = defaultdict(Line)

    def _line(self) -> Line:
        """The script's own line, or where no frame is the script's, the nearest library's."""
        frame: Any = sys._getframe()
        nearest = None
        while frame:
            if side_of(frame) is USER:
                place = frame.f_code.co_filename, frame.f_lineno
                if not place[0].startswith((*_LIBRARIES, "<frozen")):
                    return self.lines[place]
                nearest = nearest or place
            frame = frame.f_back
        return self.lines[nearest or ("", 0)]

    def add_call(self, name: str, result: Any, *, is_ours: bool = False) -> None:
        """For a call that could have been recorded, of dpnp or of one of dpreduce's functions."""
        if type(result) is Declined:
            self._line().left[
                f"{name} ({'dpreduce runs it alone' if is_ours else result.reason})"
            ] += 1
            if not is_ours and (call := use_at(sys._getframe(2))[0]):
                call.f_locals[_COUNTED] = True
        elif name == "bool":
            self.add_wait(name)
        else:
            self._line().fused += 1

    def add_use(self, call: FrameType | None, role: str) -> None:
        """For a call of dpnp that shows only by asking for an array's memory, or by making one."""
        if role is READS or (call and _COUNTED in call.f_locals):
            return
        name = call.f_code.co_name.strip("_") if call else "_array_obj"
        if call:
            call.f_locals[_COUNTED] = True
        if role is LOOKS:
            self.add_wait(name)
        elif role is EXPORTS:
            self.add_wait(f"{name} (its memory is exported from here on)")
        else:
            self._line().left[f"{name} ({NO_KERNEL.reason})"] += 1

    def add_wait(self, cause: str) -> None:
        self._line().waits[cause] += 1

    def __str__(self) -> str:
        lines = self.lines.values()
        text = [
            f"dpreduce fused {sum(x.fused for x in lines):,} operations, "
            f"left {sum(x.left.total() for x in lines):,} unfused, "
            f"and waited {sum(x.waits.total() for x in lines):,} times."
        ]
        by_weight = sorted(self.lines.items(), key=lambda x: (-x[1].slow_events, -x[1].fused))
        rows = [("line", "fused", "not fused, and why", "waited for")]
        for (file, number), line in sorted(by_weight[:MOST_LINES], key=lambda x: x[0]):
            place = f"{os.path.basename(file)}:{number}"
            rows.append((place, f"{line.fused:,}", _listed(line.left), _listed(line.waits)))
        first, second, third, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
        if self.lines:
            text += (
                f"{a:<{first}}  {b:>{second}}  {c:<{third}}  {d}".rstrip() for a, b, c, d in rows
            )
        if (more := len(by_weight) - MOST_LINES) > 0:
            text.append(f"{more:,} further lines are not shown, as they cost less.")
        return "\n".join(text)


def _listed(counts: Counter[str]) -> str:
    return "; ".join(f"{count:,} x {what}" for what, count in counts.most_common())


current: Report | None = None
