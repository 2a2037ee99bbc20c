"""Chooses a reduction's operator, and gives a compiled one its kernel and any loader."""

from collections.abc import Iterable, Mapping, Sequence

from dpreduce._backends import load_backend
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
from dpreduce._kernels.operators import MIXED_OPERATOR, OPERATORS, WRITTEN, Traits
from dpreduce._kernels.problem import dispatch_of
from dpreduce._plans.reduce import terms
from dpreduce._plans.reduce.planner.choose import choose_plan, is_cooperative
from dpreduce._plans.reduce.planner.facts import most_columns
from dpreduce._plans.reduce.rules import Typed
from dpreduce._plans.reduce.settings import Settings
from dpreduce._plans.shared.computed import Computed
from dpreduce._runtime.program import OUT, Launch, Site, bound


def choose_operator(
    typed: Typed, arrays: Mapping[str, Description], has_initial: bool, has_states: bool
) -> tuple[Typed, bool]:
    """With it comes whether the operator takes the elements themselves, at most with a cast.

    The choice does not depend on the layout or the back end, so all of a call's states can merge.
    """
    if typed.operator in (WRITTEN, MIXED_OPERATOR):
        return typed, False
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


def is_compiled(site: Site, device: Device, typed: Typed, first: Description | None) -> bool:
    """Whether the build made its kernel. `first` is its one array, if it may read that itself."""
    work_groups = uses_work_groups(site.backend, device, site.options)
    if first and _ready_made(site, typed, first, work_groups):
        return True
    cooperative = work_groups and is_cooperative(site.options)
    return any(
        catalogue.takes_loader(typed.operator, typed.value, target, cooperative=cooperative)
        for target in load_backend(site.backend).targets(work_groups, site.options)
    )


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
    """With a compiled operator. There is no launch if there are no results."""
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
    columns = work_groups and most_columns(task, device)
    given = loader_for(plan, source, columns) if source else ()
    names = (*(computed.names if computed else arrays), OUT)
    twin = not source and task.types == _twin_of(site, typed, arrays["a"])
    dispatch = dispatch_of(plan, shifts, call.packed(origin), *given, twin=twin)
    return plan, bound(site, dispatch, names)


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
    if plain and (types := _ready_made(site, typed, first, work_groups)):
        size = size_of(inputs[0].code)
        return Task(typed.operator, types, layout, size, inputs[0].misalignment), None
    digested = OPERATORS[typed.operator].needs_digest and not work_groups
    code = inputs[0].code if digested else typed.value
    packed, dims = as_one_array(layout, size_of(code))
    elements = [expression.element(number, x.code) for number, x in enumerate(inputs)]
    return _loaded(typed, code, packed, Source((), (), inputs, dims), arrays, elements)


def _ready_made(site: Site, typed: Typed, array: Description, work_groups: bool) -> Types | None:
    # Only a GPU's loads need alignment.
    is_regular = not is_swapped(array.dtype) and (array.aligned or not work_groups)
    if site.options.loaded or is_cooperative(site.options) or not is_regular:
        return None
    element = code_of(array.dtype, "")
    candidates = [Types(element, typed.value)]
    if (
        element[0] in "biu"
        and not is_float(typed.value)
        and size_of(element) == size_of(typed.value)
    ):
        candidates.append(Types(typed.value, typed.value))  # the same bits
    if twin := _twin_of(site, typed, array):
        candidates.append(twin)
    targets = load_backend(site.backend).targets(work_groups, site.options)
    built = {types for target in targets for types in catalogue.ready_types(typed.operator, target)}
    return next((types for types in candidates if types in built), None)


def _twin_of(site: Site, typed: Typed, array: Description) -> Types | None:
    own = Types(code_of(array.dtype, ""), typed.value)
    return catalogue.TWINS.get(own) if site.backend == "host" else None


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
    task = loaded_task(typed.operator, types, packed, source)
    return task, with_samples(source, typed, OPERATORS[typed.operator], code, names, elements)


def loaded_task(operator: str, types: Types, packed: Layout, source: Source) -> Task:
    size = size_of(types.value if types.element == LOADED else types.element)
    real = source.in_memory or [0]
    first, stride = source.inputs[real[0]], source.dims[0].strides[real[0]]
    # The planner takes a GPU's vector loads across results to be possible only if this is zero.
    lined_up = stride == size_of(first.code) and not first.misalignment
    reused = all(loader.is_reused(source.dims, k) for k in real)
    return Task(operator, types, packed, size, 0 if lined_up else size, True, reused, len(real))


def with_samples(
    source: Source,
    typed: Typed,
    row: Traits,
    code: str,
    names: Iterable[str],
    elements: Sequence[Number],
) -> Source:
    parts = terms.parts_of(
        typed.term,
        [x for name, x in zip(names, elements, strict=True) if not name.startswith("mask")],
        terms.mask_of(names, elements),
        row,
        code,
        expression.constant(typed.weight, code),
        skips_nan=typed.skips_nan,
        neutral=typed.neutral,
    )
    return source._replace(parts=parts)


def loader_for(plan: ReductionPlan, source: Source, columns: int) -> tuple[Loader, tuple[int, ...]]:
    """`columns` are the most that a GPU's item holds, or zero on a CPU."""
    if not columns:
        return loader.for_cpu(source)
    geometry = plan._geometry
    across = None if Kernel.named(plan.kernel).kind == "parallel" else geometry.layout.kept[0]
    run = geometry.layout.reduced[0]
    return loader.for_gpu(source, run, across, columns, is_dense=geometry.dense)
