"""Everything about quantiles that depends neither on the data nor on their values."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from dpreduce._core.codes import is_float, size_of
from dpreduce._core.dtypes import BYTE, code_of, dtype_of, stored_bits
from dpreduce._core.layout import Description
from dpreduce._kernels import structs
from dpreduce._kernels.framed_catalogue import selecting
from dpreduce._plans.order.select_plan import SelectTask, plan_selection
from dpreduce._plans.order.slices import Slices
from dpreduce._plans.shared import framed, keys
from dpreduce._plans.shared.framed import Buffers
from dpreduce._runtime.program import OUT, Buffer, Program, Site


def real_for(result: str, interpolates: bool) -> str:
    """The type that a quantile between two elements is computed in."""
    return "f8" if result == "f8" and interpolates else "f4"


class SelectRequest(NamedTuple):
    """Its inputs are "a" and the table of "ranks"."""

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
        on_gpu = framed.runs_work_groups("quantiles", site, device)
        element, slices = code_of(array.dtype, ""), Slices.of(array, self.axes)
        key = keys.key_code(element)
        task = SelectTask(
            selecting(key, real_for(self.result, self.interpolates)),
            slices._replace(number=max(slices.number, 1), length=max(slices.length, 1)),
            max(wanted, 1),
            size_of(key),
            size_of(element),
        )
        chosen = plan_selection(task, device, on_gpu)
        launches, scratch = (
            [],
            (Buffer("held", (chosen.scratch_bytes,), BYTE),) * bool(chosen.scratch_bytes),
        )
        if (count := slices.number * wanted) and not slices.length:
            if not is_float(self.result):
                raise ValueError(
                    f"no element can be picked: the array of shape {array.shape} is empty"
                )
            nan = stored_bits(math.nan, self.result)
            launches.append(framed.filling(site, device, OUT, count, self.result, nan))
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
            buffers = Buffers(OUT, "ranks", "held" if scratch else None)
            launches.append(
                framed.framed_launch(site, chosen._replace(fields=fields), source, ["a"], buffers)
            )
        shown = dict(enumerate(self.q_shape, -len(self.q_shape)))
        shown |= {d: array.shape[d] for d in slices.kept}
        shown |= dict.fromkeys(self.axes * self.keepdims, 1)
        return Program(
            framed.plan_of(site, device, chosen, slices.number, slices.length),
            tuple(launches),
            scratch=scratch,
            results=(framed.laid_out(OUT, dtype_of(self.result), shown),),
        )
