"""A reduction whose operator is not commutative. It takes the reduced axes in C order."""

import math
from collections.abc import Sequence

from dpreduce._core.dtypes import BYTE
from dpreduce._core.layout import Description
from dpreduce._core.plan import Plan
from dpreduce._kernels.framed_catalogue import SCANS
from dpreduce._plans.reduce.framing import Fitted
from dpreduce._plans.reduce.generating import Built
from dpreduce._plans.shared import framed, scan_plan
from dpreduce._plans.shared.computed import Computed, guide_of
from dpreduce._runtime.program import OUT, SCRATCH, Buffer, Launch, Site


def reducing(
    site: Site, built: Built, computed: Computed, axes: frozenset[int], steps: Sequence[int]
) -> tuple[Plan, Launch | None, tuple[Buffer, ...]]:
    """The results lie in C order, and `steps` has one entry for each kept axis."""
    device, shape = site.device(), computed.shape
    on_gpu = framed.runs_work_groups("an operator that is not commutative", site, device)
    kept, reduced = [d for d in range(len(shape)) if d not in axes], sorted(axes)
    split = _outer_axes(guide_of(computed.arrays), kept, reduced)
    if (
        math.prod(shape[d] for d in reduced) < framed.SHORT_AXIS
        and split == len(kept)
        and not on_gpu
    ):
        split = 0
    outer, length, inner = (
        math.prod(shape[d] for d in x) for x in (kept[:split], reduced, kept[split:])
    )
    fitted = Fitted.of(built, SCANS, on_gpu=on_gpu, with_results=False)
    task = scan_plan.ScanTask(
        fitted.kernel, max(outer, 1), length, max(inner, 1), fitted.state_bytes, reduces=True
    )
    chosen = scan_plan.plan_for_gpu(task, device) if on_gpu else scan_plan.plan_for_cpu(task)
    plan = framed.plan_of(site, device, chosen, outer * inner, length)
    if not plan.results:
        return plan, None, ()
    step = steps[-1] if kept else 0
    fields = {"outer": outer, "length": length, "inner": inner}
    fields |= {"outer_step": step * inner, "inner_step": step}
    walked = computed._replace(order=(*kept[:split], *reduced, *kept[split:]))
    launch = framed.framed_launch(
        site,
        chosen._replace(fields={**chosen.fields, **fields}),
        fitted.source(walked, scan_plan.cpu_steps(task, chosen)),
        walked.names,
        framed.Buffers(OUT, scratch=SCRATCH if chosen.scratch_bytes else None),
        walked.shifts,
    )
    return (
        plan,
        launch,
        (Buffer(SCRATCH, (chosen.scratch_bytes,), BYTE),) * bool(chosen.scratch_bytes),
    )


def _outer_axes(guide: Description, kept: Sequence[int], reduced: Sequence[int]) -> int:
    """How many kept axes to walk outside the reduced ones. The others are closer in memory."""
    own = min((framed.distance(guide, d) for d in reduced), default=0)
    outside = (
        k + 1 for k, d in enumerate(kept) if guide.shape[d] > 1 and framed.distance(guide, d) > own
    )
    return max(outside, default=0)
