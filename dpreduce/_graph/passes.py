"""Adds reductions to a schedule. Those over the same arrays and axes may share a pass."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from dpreduce._core.codes import part_of
from dpreduce._core.dtypes import dtype_of
from dpreduce._core.layout import Description
from dpreduce._graph import values, views, wording
from dpreduce._graph.kernels import (
    Loop,
    Origin,
    Reducing,
    Schedule,
    Temporary,
    fits,
    memory_order,
    planes_of,
)
from dpreduce._graph.node import Node, Reduction
from dpreduce._graph.values import POSITIONS, Read, Value, contents
from dpreduce._kernels.casts import converted
from dpreduce._kernels.expression import Number
from dpreduce._kernels.operators import FLOATS
from dpreduce._kernels.structs import FRAME_BUFFERS
from dpreduce._monoids.combined import cut
from dpreduce._plans.reduce import mixing
from dpreduce._plans.reduce.fields import FIELDS, SUMMARY_FIELDS, field_rule
from dpreduce._plans.reduce.prepare import Joined, ReduceRequest

SHARED = "it holds reductions' results"
NEIGHBOURS = 4  # the passes that a reduction tries to join


class Member(NamedTuple):
    node: Node
    operands: Mapping[str, Value]

    @property
    def reduction(self) -> Reduction:
        reduction: Reduction = self.node.step.detail
        return reduction

    @property
    def kept(self) -> tuple[int, ...]:
        """The result's shape, with a size of one for each reduced axis."""
        return tuple(1 if d in self.reduction.axes else n for d, n in enumerate(self.source.shape))

    @property
    def source(self) -> Value:
        return self.operands["a"]

    @property
    def request(self) -> ReduceRequest:
        return self.reduction.request

    @property
    def text(self) -> str:
        axis = ", ".join(map(str, sorted(self.reduction.axes)))
        texts = [x.text for x in self.operands.values()]
        return wording.call(self.request.rule.name, [*texts, f"axis={axis}"])


def is_simple(node: Node) -> bool:
    """A reduction of floats, with no mask or keyword that matters."""
    request, code = node.step.detail.request, node.step.form.code
    operands = [x.step.form.code for x in node.operands]
    return part_of(code) in FLOATS and operands == [code] and not request.initial


def pass_key(node: Node) -> Hashable:
    """Reductions with equal keys can share a pass. It is None for one that cannot."""
    request, _, axes, _ = node.step.detail
    return None if request.rule.keeps_order else (node.operands[0].step.form.shape, axes)


def described(operands: Mapping[str, Value]) -> dict[str, Description]:
    return {
        role: Description(dtype_of(x.code), x.shape, (0,) * len(x.shape), 0)
        for role, x in operands.items()
    }


def reduced(schedule: Schedule, members: Mapping[Node, Member], fp64: bool) -> dict[Node, Value]:
    # The nodes of a request that has several results are one piece of work.
    works = {(x.request, node.operands): x for node, x in members.items()}
    planes: dict[Hashable, list[Read]] = {}
    for group in _sharing(list(works.values()), fp64):
        keys = [(x.request, x.node.operands) for x in group]
        planes |= zip(keys, _in_one_pass(schedule, group, fp64), strict=True)
    found = {
        node: _result(schedule, x, planes[x.request, node.operands][x.reduction.plane])
        for node, x in members.items()
    }
    return {node: views.without_ones(x, node.step.form.shape) for node, x in found.items()}


def _sharing(members: Sequence[Member], fp64: bool) -> Iterator[list[Member]]:
    """Groups whose members read some array in common, and fit one kernel."""
    groups: dict[Hashable, list[list[Member]]] = defaultdict(list)
    for member in members:
        own, same = _buffers([member]), groups[pass_key(member.node) or member.node]
        home: list[Member] = []
        for group in same[-NEIGHBOURS:]:
            if own.isdisjoint(_buffers(group)):
                continue
            if not home and _fit([*group, member], fp64):
                (home := group).append(member)
            # A member that reads two arrays, as a covariance does, may link their groups.
            elif home and _fit([*home, *group], fp64):
                home += group
                same[:] = [x for x in same if x is not group]
        if not home:
            same.append([member])
    return (group for same in groups.values() for group in same)


def _buffers(members: Sequence[Member]) -> set[str]:
    reads = contents(x.number for member in members for x in member.operands.values()).reads
    return {read.buffer for read in reads} - {POSITIONS}


def _fit(members: Sequence[Member], fp64: bool) -> bool:
    if 0 in members[0].source.shape:
        return False
    if _summary_fields(members):
        return True
    joined, operands = _joined(members)
    if not fits(contents(x.number for x in operands.values()), FRAME_BUFFERS):
        return False
    return len(mixing.in_passes(joined, described(operands), fp64)) == 1


def _joined(members: Sequence[Member]) -> tuple[list[Joined], dict[str, Value]]:
    """With them comes each distinct operand, by the name that the pass has for it."""
    operands: dict[tuple[str, Number], tuple[str, Value]] = {}

    def name_of(x: Value) -> str:
        name = f"other{len(operands)}" if operands else "a"
        return operands.setdefault((x.code, x.number), (name, x))[0]

    roles = [tuple((role, name_of(x)) for role, x in member.operands.items()) for member in members]
    return list(map(Joined, (x.request for x in members), roles)), dict(operands.values())


def _summary_fields(members: Sequence[Member]) -> tuple[str, ...]:
    """Their names in the order of `stats`, if one of its compiled operators gives them all."""
    names, source = {x.request.rule.name for x in members}, members[0].source
    spreads = {x.request.parameter for x in members if x.request.rule.name.endswith(("var", "std"))}
    are_alike = all(is_simple(x.node) and x.source.number == source.number for x in members)
    if not are_alike or source.code != "f4" or len(spreads) != 1 or len(names) < len(members):
        return ()
    is_served = any(names <= set(fields) for fields in SUMMARY_FIELDS)
    return tuple(sorted(names, key=FIELDS.index)) if is_served else ()


def _in_one_pass(schedule: Schedule, members: Sequence[Member], fp64: bool) -> list[list[Read]]:
    """A read of each result of each member."""
    first = members[0]
    if len(members) == 1:
        return [_add_pass(schedule, first.request, first.operands, members, fp64)]
    if fields := _summary_fields(members):
        ddof = next((x.request.parameter for x in members if x.request.parameter), 0.0)
        request = first.request._replace(rule=field_rule(fields, False), parameter=ddof, dtype=None)
        reads = _add_pass(schedule, request, first.operands, members, fp64)
        return [[reads[fields.index(x.request.rule.name)]] for x in members]
    joined, operands = _joined(members)
    request = mixing.joined(joined)._replace(axis=tuple(sorted(first.reduction.axes)))
    counts = [len(x.call.typed.results) for x in request.members(described(operands), fp64)]
    return list(map(list, cut(_add_pass(schedule, request, operands, members, fp64), counts)))


def _add_pass(
    schedule: Schedule,
    request: ReduceRequest,
    operands: Mapping[str, Value],
    members: Sequence[Member],
    fp64: bool,
) -> list[Read]:
    """Returns a read of each plane of its results."""
    typed, _, axes = request.checked(described(operands), None, fp64)
    shape, kept = operands["a"].shape, members[0].kept
    reads, size = planes_of("", typed, kept)
    why = "it is the result of a reduction" if len(members) == 1 else SHARED
    name = schedule.allocate(Temporary(size, kept, reads[0].code, why))
    order = memory_order(shape, contents(x.number for x in operands.values()).reads)
    text = ", ".join(member.text for member in members)
    reducing = Reducing(request, operands, axes, typed, name, text)
    schedule.kernels.append(Loop(shape, order, [], reducing))
    return [read._replace(buffer=name) for read in reads]


def _result(schedule: Schedule, member: Member, read: Read) -> Value:
    node, code = member.node, member.node.step.form.code
    if member.source.code in FLOATS and is_simple(node):
        schedule.origins[read.buffer, read.offset] = Origin(read, member.source, member.reduction)
    name = member.request.rule.name
    is_shared = schedule.buffers[read.buffer].why == SHARED
    plane = member.reduction.plane
    text = read.buffer + f".{name}" * is_shared + f"[{plane}]" * bool(plane)
    value = values.stored_value(read, member.kept, text)
    if read.code == code:
        return value
    return value._replace(code=code, number=converted(value.number, code))
