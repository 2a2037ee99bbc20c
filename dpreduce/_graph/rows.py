"""On a GPU, a map can make the sums and maxima of its own rows, and so read them only once."""

import math

from dpreduce._core.devices import Device
from dpreduce._graph import values
from dpreduce._graph.kernels import Loop, Origin, Schedule, fits
from dpreduce._graph.values import Read, contents, fixed_scalar
from dpreduce._graph.wording import bare
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression, Number
from dpreduce._kernels.loader import Phase
from dpreduce._kernels.structs import MOST_PHASES

# A longer row leaves the cache between phases. A few long ones would leave the device idle.
LONGEST_ROW, LONGEST_LONE_ROW = 1 << 14, 1 << 12
_REDUCTIONS = ("sum", "mean", "max", "min", "var", "std")


class _TooManyPhases(Exception):
    pass


def add_phases(schedule: Schedule, device: Device) -> None:
    for kernel in schedule.kernels:
        if kernel.reduction or kernel.is_closed or not kernel.order or 0 in kernel.shape:
            continue
        length = kernel.shape[kernel.order[-1]]
        many = math.prod(kernel.shape) // length >= device.compute_units
        if length > (LONGEST_ROW if many else LONGEST_LONE_ROW):
            continue
        ((read, value),), rows = kernel.stores, _Rows(schedule, kernel)
        try:
            value = value._replace(number=rows.inlined(value.number))
        except _TooManyPhases:
            continue
        phases = tuple(rows.phases)
        one_type = len({phase.sample.code for phase in phases}) == 1
        if one_type and fits(contents([value.number, *(Number(x.sample) for x in phases)])):
            made = ", ".join(f"{name} = {text}" for name, text in rows.absorbed.items())
            value = value._replace(text=f"{bare(value.text)}, with {made} made row by row")
            kernel.stores, kernel.phases = [(read, value)], phases


class _Rows:
    def __init__(self, schedule: Schedule, kernel: Loop) -> None:
        self.origins, self.shape, self.axis = schedule.origins, kernel.shape, kernel.order[-1]
        self.one_per_row = tuple(1 if d == self.axis else n for d, n in enumerate(self.shape))
        self.phases: dict[Phase, int] = {}
        self.absorbed: dict[str, str] = {}  # what each buffer would have held
        self.passes = {
            x.reduction.target: x.reduction.text for x in schedule.kernels if x.reduction
        }
        self.depth = 0

    def inlined(self, number: Number) -> Number:
        self.depth += 1
        if self.depth > 4 * MOST_PHASES:
            raise _TooManyPhases
        found = values.with_reads(number, self._recomputed)
        self.depth -= 1
        return found

    def _recomputed(self, read: Read) -> Number | None:
        origin = self.origins.get((read.buffer, read.offset))
        if not origin or origin.read != read:
            return None
        if origin.reduction:
            return self._reduced(origin)
        if origin.source.shape != self.one_per_row:
            return None
        number = self.inlined(origin.source.number)
        if number == origin.source.number:
            return None
        self.absorbed[read.buffer] = bare(origin.source.text)
        return number

    def _reduced(self, origin: Origin) -> Number | None:
        assert origin.reduction
        request, _, axes, _ = origin.reduction
        name, length = request.rule.name, self.shape[self.axis]
        along_rows = {d for d in axes if origin.source.shape[d] != 1} == {self.axis}
        if origin.source.shape != self.shape or not along_rows or name not in _REDUCTIONS:
            return None
        x = self.inlined(origin.source.number).re
        self.absorbed[origin.read.buffer] = self.passes[origin.read.buffer]
        if name in ("max", "min"):
            return Number(self._total(False, x) if name == "max" else -self._total(False, -x))
        total = self._total(True, x)
        mean = total / fixed_scalar(length, x.code)
        if name in ("sum", "mean"):
            return Number(total if name == "sum" else mean)
        # The rounded mean is off by `drift`, which data far from zero would show.
        drift = self._total(True, x - mean)
        squares = self._total(True, (x - mean) * (x - mean))
        freedom = length - request.parameter if length > request.parameter else math.nan
        spread = ex.at_least(squares - drift * (drift / fixed_scalar(length, x.code)), 0)
        variance = spread / fixed_scalar(freedom, x.code)
        return Number(variance if name == "var" else ex.square_root(variance))

    def _total(self, sums: bool, sample: Expression) -> Expression:
        number = self.phases.setdefault(Phase(sums, sample), len(self.phases))
        if number == MOST_PHASES:
            raise _TooManyPhases
        return ex.row_total(number, sample.code)
