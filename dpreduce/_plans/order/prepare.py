"""Everything about quantiles that depends neither on the data nor on their values."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from dpreduce._core.codes import is_float, size_of
from dpreduce._core.dtypes import BYTE, code_of, dtype_of, stored_bits
from dpreduce._core.layout import Description
from dpreduce._core.plan import Plan
from dpreduce._kernels import expression as ex
from dpreduce._kernels import structs
from dpreduce._kernels.framed_catalogue import selecting
from dpreduce._plans.order import sorting
from dpreduce._plans.order.between import between
from dpreduce._plans.order.select_plan import SelectTask, plan_selection
from dpreduce._plans.order.slices import Slices
from dpreduce._plans.shared import framed, keys
from dpreduce._plans.shared.framed import Buffers
from dpreduce._runtime.program import OUT, Buffer, Launch, Program, Site

_Work = tuple[Plan, list[Launch], list[Buffer]]  # the buffers are scratch


def real_for(result: str, interpolates: bool) -> str:
    """The type that a quantile between two elements is computed in."""
    return "f8" if result == "f8" and interpolates else "f4"


class SelectRequest(NamedTuple):
    """Quantiles of the input "a", by the table of "ranks", and for wide integers of "both_ends"."""

    axes: tuple[int, ...]
    keepdims: bool
    q_shape: tuple[int, ...]
    result: str
    interpolates: bool
    rank_row: str

    def prepare(
        self, site: Site, inputs: Mapping[str, Description], out: Description | None, overlaps: bool
    ) -> Program:
        device, array, wanted = site.device(), inputs["a"], math.prod(self.q_shape)
        framed.runs_work_groups("quantiles", site, device)
        slices, written = Slices.of(array, self.axes), self.result
        key_bytes = size_of(keys.key_code(code_of(array.dtype, "")))
        has_work = wanted and 0 not in array.shape
        if has_work and sorting.sorts_quicker(wanted, key_bytes, slices, device):
            written = written if size_of(written) >= 4 else "f4" if is_float(written) else "i4"
            plan, launches, scratch = self._by_sorting(
                site, array, slices, inputs["ranks"], written
            )
        elif has_work and "both_ends" in inputs:
            plan, launches, scratch = self._from_both_ends(site, array, slices)
        else:
            plan, launches, scratch = self._by_selection(site, array, slices, OUT, "ranks")
        shown = dict(enumerate(self.q_shape, -len(self.q_shape)))
        shown |= {d: array.shape[d] for d in slices.kept}
        shown |= dict.fromkeys(self.axes * self.keepdims, 1)
        result = framed.laid_out(OUT, dtype_of(written), shown)
        return Program(
            replace(plan, scratch_bytes=sum(x.nbytes for x in scratch)),
            tuple(launches),
            (result if written == self.result else result._replace(cast=dtype_of(self.result)),),
            tuple(scratch),
        )

    def _by_selection(
        self, site: Site, array: Description, slices: Slices, out: str, ranks: str
    ) -> _Work:
        device, wanted, element = site.device(), math.prod(self.q_shape), code_of(array.dtype, "")
        key = keys.key_code(element)
        task = SelectTask(
            selecting(key, real_for(self.result, self.interpolates)),
            slices._replace(number=max(slices.number, 1), length=max(slices.length, 1)),
            max(wanted, 1),
            size_of(key),
            size_of(element),
        )
        chosen = plan_selection(task, device, framed.runs_work_groups("quantiles", site, device))
        launches = []
        scratch = [Buffer("held", (chosen.scratch_bytes,), BYTE)] * bool(chosen.scratch_bytes)
        if (count := slices.number * wanted) and not slices.length:
            if not is_float(self.result):
                raise ValueError(
                    f"no element can be picked: the array of shape {array.shape} is empty"
                )
            nan = stored_bits(math.nan, self.result)
            launches.append(framed.filling(site, device, out, count, self.result, nan))
        elif count:
            fields = {
                **chosen.fields,
                "keys": keys.kind_of_keys(element),
                "rank_row": structs.member("order::RankRow", self.rank_row),
                "interpolates": self.interpolates,
                "format": structs.pack_format(self.result),
            }
            order = slices.order(framed.by_distance(array, sorted(self.axes)), chosen.across)
            source = framed.source_of([array], order, (keys.key_of(element),))
            buffers = Buffers(out, ranks, "held" if scratch else None)
            launches.append(
                framed.framed_launch(site, chosen._replace(fields=fields), source, ["a"], buffers)
            )
        return framed.plan_of(site, device, chosen, slices.number, slices.length), launches, scratch

    def _from_both_ends(self, site: Site, array: Description, slices: Slices) -> _Work:
        """The selection only picks integers, which it would round before it interpolated."""
        element, wanted = code_of(array.dtype, ""), math.prod(self.q_shape)
        picking = self._replace(q_shape=(2, wanted), result=element, interpolates=False)
        plan, launches, scratch = picking._by_selection(site, array, slices, "ends", "both_ends")
        ends, size = Buffer("ends", (2, wanted, slices.number), dtype_of(element)), size_of(element)
        shape, half = ends.shape[1:], ends.nbytes // 2
        low = Description(ends.dtype, shape, (slices.number * size, size), 0)
        arrays = [("ends", low), ("high", low._replace(misalignment=half % 16))]
        arrays.append(("fractions", self._fractions(shape)))
        value = between(*(x.re for x in framed.elements_of([x for _, x in arrays])))
        blending = framed.mapping(site, arrays, OUT, value)[1]
        launches.append(blending.moved({"high": ("ends", half), "fractions": ("ranks", 8)}))
        return plan, launches, [*scratch, ends]

    def _by_sorting(
        self, site: Site, array: Description, slices: Slices, table: Description, written: str
    ) -> _Work:
        plan, launches, scratch = sorting.sorted_ends(site, array, slices, table, self.rank_row)
        element, key, shape = code_of(array.dtype, ""), scratch[0].dtype, scratch[1].shape
        ends = Description(key, shape, (slices.number * key.itemsize, key.itemsize), 0)
        arrays = [("low", ends), ("high", ends), ("last", ends._replace(strides=(0, key.itemsize)))]
        arrays.append(("fractions", self._fractions(shape)))
        low, high, last, fraction = (x.re for x in framed.elements_of([x for _, x in arrays]))
        value = keys.element_of(low, element)
        if self.interpolates:
            value = between(value, keys.element_of(high, element), fraction)
        if is_float(element) and self.rank_row == "first":
            value = ex.select(ex.equal(last, keys.last_key(last.code)), math.nan, value)
        ranks = "own_ranks" if self.rank_row == "by_count" else "ranks"
        blending = framed.mapping(site, arrays, OUT, ex.cast(value, written))[1]
        launches.append(blending.moved({"fractions": (ranks, 8)}))
        why = "the quantiles are many, so the array's library sorts a copy of the slices"
        plan = replace(
            plan, strategy="vendor", results=slices.number, length=slices.length, why=why
        )
        return plan, launches, scratch

    def _fractions(self, shape: tuple[int, ...]) -> Description:
        """Those in a table of ranks, by quantile and slice. Each is a Rank's second word."""
        real = dtype_of(real_for(self.result, self.interpolates))
        return Description(real, shape, (16, 16 * shape[0] * (self.rank_row != "first")), 8)
