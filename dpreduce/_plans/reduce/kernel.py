"""Chooses a reduction's operator and kernel, and gives the kernel a loader if it needs one."""

import functools
from collections.abc import Iterable, Mapping, Sequence

from dpreduce._backends import host, load_backend
from dpreduce._core.codes import Types, is_float, size_of
from dpreduce._core.devices import Device
from dpreduce._core.dtypes import code_of, is_swapped
from dpreduce._core.forced import uses_work_groups
from dpreduce._core.layout import Description, Layout, as_one_array, in_memory_order
from dpreduce._core.plan import Plan, ReductionPlan, Task
from dpreduce._kernels import catalogue, expression, loader
from dpreduce._kernels.catalogue import LOADED, Kernel
from dpreduce._kernels.expression import Number
from dpreduce._kernels.loader import Input, Loader, Source
from dpreduce._kernels.operators import OPERATORS, Operator
from dpreduce._kernels.problem import dispatch_of
from dpreduce._plans.reduce import terms
from dpreduce._plans.reduce.planner.choose import choose_plan, is_cooperative
from dpreduce._plans.reduce.rules import Typed
from dpreduce._plans.reduce.settings import Settings
from dpreduce._plans.reduce.states import state_dispatch
from dpreduce._plans.shared.computed import Computed
from dpreduce._runtime.program import OUT, Launch, Site, bound


def choose_operator(
    typed: Typed, arrays: Mapping[str, Description], has_initial: bool, has_states: bool
) -> tuple[Typed, bool]:
    """With it comes whether the operator takes the elements themselves, at most with a cast.

    The choice does not depend on the layout or the back end, so all of a call's states can merge.
    """
    plain = len(arrays) == 1 and typed.term is terms.value
    if plain and typed.shortcut and not has_initial:
        operator, value = typed.shortcut
        return typed._replace(
            operator=operator, value=value, takes_parameter=True, skips_nan=False
        ), True
    row = OPERATORS[typed.operator]
    plain = plain and not typed.skips_nan and row.parts == 1
    # Stored states of integers that came with a mask are 64 bits wide.
    if typed.value not in row.values or (has_states and not plain and not is_float(typed.value)):
        typed = typed._replace(value=f"{typed.value[0]}8")
    return typed, plain


def reducing(
    site: Site,
    device: Device,
    call: Settings,
    arrays: Mapping[str, Description],
    axes: frozenset[int],
    steps: Sequence[int],
    plain: bool,
    computed: Computed | None,
) -> tuple[Plan, Launch | None]:
    """There is no launch if there are no results."""
    typed, work_groups = call.typed, uses_work_groups(site.backend, device, site.options)
    source: Source | None
    if computed:
        indexed = OPERATORS[typed.operator].indexed
        layout, walked = computed.walked(axes, steps, size_of(typed.value), indexed=indexed)
        task, source = _loaded(typed, typed.value, layout, walked, arrays, computed.operands)
    else:
        task, source = _of_arrays(site, typed, arrays, axes, steps, plain, work_groups)
    plan, layout = choose_plan(task, site.backend, device, site.options), task.layout
    if not layout.results:
        return plan, None
    origin = layout.shifts.output if typed.fields else 0
    shifts = (*layout.shifts.inputs, layout.shifts.output - origin)
    given = _loader(plan, device, source, work_groups) if source else ()
    return plan, bound(site, dispatch_of(plan, shifts, call.packed(origin), *given), (*arrays, OUT))


def _of_arrays(
    site: Site,
    typed: Typed,
    arrays: Mapping[str, Description],
    axes: frozenset[int],
    steps: Sequence[int],
    plain: bool,
    work_groups: bool,
) -> tuple[Task, Source | None]:
    loader.require_few_arrays(len(arrays))
    first = arrays["a"]
    layout = in_memory_order(
        first.shape,
        [array.strides for array in arrays.values()],
        axes,
        steps,
        item_size=first.dtype.itemsize,
        indexed=OPERATORS[typed.operator].indexed,
    )
    inputs = tuple(
        Input(code_of(x.dtype, ""), is_swapped(x.dtype), (x.misalignment + shift) % 16)
        for x, shift in zip(arrays.values(), layout.shifts.inputs, strict=True)
    )
    # Only a GPU's loads need alignment.
    regular = plain and not inputs[0].swapped and (first.aligned or not work_groups)
    if regular and (types := _ready_made(site, typed, inputs[0].code, work_groups)):
        size = size_of(inputs[0].code)
        return Task(typed.operator, types, layout, size, inputs[0].misalignment), None
    digested = OPERATORS[typed.operator].needs_digest and not work_groups
    code = inputs[0].code if digested else typed.value
    packed, dims = as_one_array(layout, size_of(code))
    elements = [expression.element(number, x.code) for number, x in enumerate(inputs)]
    return _loaded(typed, code, packed, Source((), (), inputs, dims), arrays, elements)


def _ready_made(site: Site, typed: Typed, element: str, work_groups: bool) -> Types | None:
    if site.options.loaded or is_cooperative(site.options):
        return None
    candidates = [Types(element, typed.value)]
    if (
        element[0] in "biu"
        and not is_float(typed.value)
        and size_of(element) == size_of(typed.value)
    ):
        candidates.append(Types(typed.value, typed.value))  # the same bits
    targets = load_backend(site.backend).targets(work_groups, site.options)
    built = {types for target in targets for types in catalogue.ready_types(typed.operator, target)}
    return next((types for types in candidates if types in built), None)


def _loaded(
    typed: Typed,
    code: str,
    packed: Layout,
    source: Source,
    names: Iterable[str],
    elements: Sequence[Number],
) -> tuple[Task, Source]:
    """`code` is the type of the loader's samples."""
    types = Types(LOADED if code == typed.value else code, typed.value)
    size, real = size_of(code), source.in_memory or [0]
    first, stride = source.inputs[real[0]], source.dims[0].strides[real[0]]
    # The planner takes a GPU's vector loads across results to be possible only if this is zero.
    lined_up = stride == size_of(first.code) and not first.misalignment
    reused = all(loader.is_reused(source.dims, k) for k in real)
    task = Task(
        typed.operator, types, packed, size, 0 if lined_up else size, True, reused, len(real)
    )
    return task, with_samples(source, typed, OPERATORS[typed.operator], code, names, elements)


def with_samples(
    source: Source,
    typed: Typed,
    row: Operator,
    code: str,
    names: Iterable[str],
    elements: Sequence[Number],
) -> Source:
    parts = terms.parts_of(
        typed.term,
        [x for name, x in zip(names, elements, strict=True) if not name.startswith("mask")],
        mask_of(names, elements),
        row,
        code,
        skips_nan=typed.skips_nan,
        neutral=typed.neutral,
    )
    return source._replace(parts=parts, parameters=(expression.bits_of(typed.weight, code),))


def mask_of(names: Iterable[str], elements: Sequence[Number]) -> expression.Expression | None:
    # where= is true for the elements that count, and a masked array's mask for the others.
    tests = [
        x.re if name == "mask" else expression.equal(expression.cast(x.re, "u1"), 0)
        for name, x in zip(names, elements, strict=True)
        if name.startswith("mask")
    ]
    return functools.reduce(expression.bit_and, tests) if tests else None


def _loader(
    plan: ReductionPlan, device: Device, source: Source, work_groups: bool
) -> tuple[Loader, tuple[int, ...]]:
    if not work_groups:
        return loader.for_cpu(source)
    (operator, types, kind), geometry = Kernel.named(plan.kernel), plan._geometry
    columns = catalogue.most_columns(operator, types, device.kernels.sub_group_size)
    across = None if kind == "parallel" else geometry.layout.kept[0]
    return loader.for_gpu(
        source, geometry.layout.reduced[0], across, columns if geometry.dense else 1
    )


def finishing(
    site: Site, call: Settings, count: int, states: Description
) -> tuple[Plan, Launch | None]:
    """The states lie in C order, as the results do."""
    typed = call.typed
    if states.shape != (count * host.state_bytes(typed.operator, typed.value),):
        raise ValueError(f"these are not the states of {count} results of {call.rule.name}")
    step = 1 if typed.fields else size_of(typed.written) // (2 if typed.parts_apart else 1)
    dispatch = state_dispatch(
        catalogue.FINISH, typed.operator, typed.value, count, step, call.packed()
    )
    jobs, why = dispatch.passes[0].groups, "it finishes states"
    plan = Plan(
        "host",
        "the CPU",
        dispatch.kernel,
        "item",
        "none",
        "parallel",
        count,
        call.length,
        1,
        jobs,
        1,
        0,
        why,
    )
    return plan, bound(site, dispatch, ("states", OUT))
