"""Plans a reduction whose operator is generated, and gives its kernel that operator."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from dpreduce._core.codes import Types, size_of
from dpreduce._core.devices import Device
from dpreduce._core.forced import uses_work_groups
from dpreduce._core.layout import Description
from dpreduce._core.plan import GeneratedState, Plan, ReductionPlan, SimdSchedule, power_below
from dpreduce._kernels import catalogue, loader, structs
from dpreduce._kernels.catalogue import LOADED, Kernel, kernel_name
from dpreduce._kernels.generated.words import GPU_WORD, word_count
from dpreduce._kernels.loader import Source
from dpreduce._kernels.problem import dispatch_of
from dpreduce._plans.reduce import generating, in_order, streaming
from dpreduce._plans.reduce.framing import shared_by
from dpreduce._plans.reduce.generating import Built, Numbers, Pass
from dpreduce._plans.reduce.kernel import loaded_task, loader_for
from dpreduce._plans.reduce.planner.choose import choose_plan
from dpreduce._plans.reduce.planner.cpu import CACHED_BYTES
from dpreduce._plans.reduce.rules import Typed
from dpreduce._plans.reduce.settings import Member
from dpreduce._plans.shared.computed import Computed
from dpreduce._runtime.program import OUT, Buffer, Launch, Site, bound

# Of the samples that a GPU's item loads at once, for wide sub-groups and for narrow ones.
WORDS_IN_FLIGHT, FEW_WORDS_IN_FLIGHT = 48, 4
MOST_WORDS_HELD = 96  # of those samples and the elements behind them, beyond which registers spill
LONGEST_TREE = 256  # a swept row of this length puts no term through more than 19 additions


def reducing(
    site: Site,
    device: Device,
    typed: Typed,
    members: Sequence[Member],
    arrays: Mapping[str, Description],
    axes: frozenset[int],
    steps: Sequence[int],
    computed: Computed | None,
) -> tuple[Plan, Launch | None, tuple[Buffer, ...]]:
    """`typed` describes the results of all the members. With the launch comes its scratch."""
    call = members[0].call
    longest = math.inf if call.keeps_state else call.length
    computed, shared = shared_by(
        members, computed or Computed.of(arrays), list(arrays), sorted(axes), longest
    )

    def built_for(shared: Pass) -> Built:
        whole = generating.lowered(members, shared)
        return generating.built(whole, shared, keeps_states=call.keeps_state)

    is_short = call.length <= LONGEST_TREE and not call.keeps_state
    may_be_tree = is_short and streaming.can_sweep(computed, axes, is_light=True)
    built = built_for(shared._replace(is_tree=may_be_tree, numbers=Numbers()))
    if may_be_tree and not _sweeps(site, device, built, computed, axes):
        built = built_for(shared)
    return launching(site, device, typed, built, computed, axes, steps, as_structs=call.keeps_state)


def launching(
    site: Site,
    device: Device,
    typed: Typed,
    built: Built,
    computed: Computed,
    axes: frozenset[int],
    steps: Sequence[int],
    *,
    as_structs: bool = False,
) -> tuple[Plan, Launch | None, tuple[Buffer, ...]]:
    """The results lie in planes, unless they are states that lie `as_structs`."""
    loader.require_few_arrays(len(computed.arrays))
    results = math.prod(size for d, size in enumerate(computed.shape) if d not in axes)
    name = kernel_name(typed.operator, Types(LOADED, typed.value), "{}")

    def placed(origin: int) -> Built:
        return built if as_structs else built.in_planes(typed, results, origin)

    if not built.operator.monoid.is_commutative:
        plan, launch, scratch = in_order.reducing(site, placed(0), computed, axes, steps)
        return replace(plan, kernel=name.format(Kernel.named(plan.kernel).kind)), launch, scratch

    on_gpu = uses_work_groups(site.backend, device, site.options)
    words = generating.word_class(built.words(with_results=False)) if on_gpu else 0
    word = GPU_WORD if on_gpu else f"u{built.unit(with_results=False)}"
    lanes = device.kernels.sub_group_size
    columns = catalogue.generated_columns(words, lanes) if on_gpu else 1
    layout, source = computed.walked(axes, steps, size_of(word), indexed=False)
    state = GeneratedState(4 * words or built.state_bytes, columns)
    task = loaded_task(typed.operator, Types(LOADED, word), layout, source)._replace(
        generated=state
    )
    sweeps = _sweeps(site, device, built, computed, axes)
    options = site.options._replace(lines="parallel") if sweeps else site.options
    plan = choose_plan(task, site.backend, device, options)
    if sweeps := sweeps and plan.splits == 1:
        plan = replace(plan, why="rows are short, so the lanes of several are merged together")
    kind = Kernel.named(plan.kernel).kind
    shown = replace(plan, kernel=name.format(kind))
    if not layout.results:
        return shown, None, ()
    origin = layout.shifts.output if typed.fields else 0
    if on_gpu:
        batch = gpu_batch(built, source, 1 if kind == "parallel" else columns, lanes)
        source = placed(origin).on_gpu(source, words, batch)
    else:
        steps_used = "clear sweep write" if sweeps else _cpu_steps(plan, source, word)
        lookahead = streaming.lookahead(source, device.cpu)
        if kind != "parallel":
            lookahead = min(lookahead, _schedule(plan).lookahead) if "stream" in steps_used else 0
        source = placed(origin).on_cpu(source, size_of(word), steps_used, lookahead=lookahead)
    own = replace(plan, kernel=catalogue.generated_kernel(kind, word, words).name)
    shifts = (*layout.shifts.inputs, layout.shifts.output - origin)
    given = loader_for(plan, source, columns if on_gpu else 0)
    unused = {"scaling": structs.SCALING.pack(), "output": structs.OUTPUT.pack()}
    return shown, bound(site, dispatch_of(own, shifts, unused, *given), (*computed.names, OUT)), ()


def _sweeps(
    site: Site, device: Device, built: Built, computed: Computed, axes: frozenset[int]
) -> bool:
    monoid = built.operator.monoid
    is_free = monoid.is_commutative and not (site.options.lines or site.options.finish)
    on_cpu = not uses_work_groups(site.backend, device, site.options)
    return (
        is_free and on_cpu and streaming.can_sweep(computed, axes, is_light=len(monoid.codes) <= 2)
    )


def _schedule(plan: ReductionPlan) -> SimdSchedule:
    schedule = plan._geometry.schedule
    assert isinstance(schedule, SimdSchedule)
    return schedule


def _cpu_steps(plan: ReductionPlan, source: Source, word: str) -> str:
    layout, schedule = plan._geometry.layout, _schedule(plan)
    along, size = plan.lines == "parallel", size_of(word)
    line, folds = (layout.reduced[0], False) if along else (layout.kept[0], schedule.fold > 1)
    # The step that streams takes each array's addresses to be evenly spaced in both directions.
    is_even = len(source.dims) == 1 or (
        line.size == source.dims[0].size and not folds and (along or len(source.dims) == 2)
    )
    is_large = layout.results * layout.length * size > CACHED_BYTES
    streams = is_even and is_large and line.stride == size and not (source.seams or source.stores)
    merges = plan.splits > 1 or folds
    return "clear absorb write" + " collapse" * along + " stream" * streams + " merge move" * merges


def gpu_batch(built: Built, source: Source, columns: int, sub_group_size: int) -> int:
    """The samples of each column that a GPU's item absorbs at once."""
    room = WORDS_IN_FLIGHT if sub_group_size > 16 else FEW_WORDS_IN_FLIGHT
    sample = word_count(built.operator.sample)
    moving = [source.inputs[k] for k in source.in_memory if source.dims[0].strides[k]]
    held = sample + sum(size_of(x.code) for x in moving) // size_of(GPU_WORD)
    fitting = power_below(min(room // sample, MOST_WORDS_HELD // held) // columns)
    return min(fitting, 16, max(built.operator.monoid.batch, 2))
