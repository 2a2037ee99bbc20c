"""Adds reductions to a schedule. Those over the same arrays and axes may share a pass."""

import functools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from dpreduce._core.codes import COMPLEX, part_of, size_of
from dpreduce._core.dtypes import dtype_of
from dpreduce._core.layout import Description
from dpreduce._graph import values, views, wording
from dpreduce._graph.casts import converted
from dpreduce._graph.kernels import Loop, Origin, Reducing, Schedule, Temporary, fits, memory_order
from dpreduce._graph.node import Node, Reduction
from dpreduce._graph.values import Read, Value, contents
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Number
from dpreduce._kernels.operators import FLOATS, Operator
from dpreduce._plans.reduce import rules, terms
from dpreduce._plans.reduce.fields import FIELDS, SUMMARY_FIELDS, field_rule
from dpreduce._plans.reduce.prepare import ReduceRequest, plane_starts

MOST_SUMS = 4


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
    """Sums with equal keys can share a pass. It is None for any other reduction."""
    (request, _, axes, _), source = node.step.detail, node.operands[0].step.form
    sums = request.rule in (rules.SUM, rules.MEAN) and is_simple(node)
    return (part_of(source.code), source.shape, axes) if sums else None


def described(operands: Mapping[str, Value]) -> dict[str, Description]:
    return {
        role: Description(dtype_of(x.code), x.shape, (0,) * len(x.shape), 0)
        for role, x in operands.items()
    }


def reduced(schedule: Schedule, members: Mapping[Node, Member], fp64: bool) -> dict[Node, Value]:
    found: dict[Node, Value] = {}
    for group in _of_one_operand(members):
        found |= zip(group, _as_stats(schedule, [members[k] for k in group], fp64), strict=True)
    for group in _sums({k: x for k, x in members.items() if k not in found}):
        found |= zip(group, _as_sums(schedule, [members[k] for k in group], fp64), strict=True)
    planes: dict[Hashable, list[Read]] = {}
    for node, member in members.items():
        if node not in found:
            if (key := (member.request, node.operands)) not in planes:
                planes[key] = _add_pass(schedule, member.request, member.operands, [member], fp64)
            found[node] = _result(schedule, member, planes[key][member.reduction.plane])
    return {node: views.without_ones(x, node.step.form.shape) for node, x in found.items()}


def _of_one_operand(members: Mapping[Node, Member]) -> Iterator[list[Node]]:
    groups: dict[Hashable, dict[str, Node]] = defaultdict(dict)
    for node, member in members.items():
        name, source = member.request.rule.name, member.source
        if source.code in FLOATS and is_simple(member.node) and 0 not in source.shape:
            for fields in (fields for fields in SUMMARY_FIELDS if name in fields):
                groups[fields, source.number, source.shape, member.reduction.axes][name] = node
    for group in groups.values():
        spreads = [k for name, k in group.items() if name.endswith(("var", "std"))]
        one_ddof = len({members[k].request.parameter for k in spreads}) < 2
        if len(group) > 1 and one_ddof:
            yield list(group.values())


def _sums(members: Mapping[Node, Member]) -> Iterator[list[Node]]:
    """A complex sum is two real ones."""
    groups: dict[Hashable, list[list[Node]]] = defaultdict(list)
    for node, member in members.items():
        if not (key := pass_key(member.node)):
            continue
        own = {read.buffer for read in contents([member.source.number]).reads}
        for group in groups[key][-MOST_SUMS:]:
            numbers = [members[k].source.number for k in (*group, node)]
            shares = any(read.buffer in own for read in contents(numbers[:-1]).reads)
            few = sum(len(x.parts) for x in numbers) <= MOST_SUMS
            if shares and few and fits(contents(numbers)):
                group.append(node)
                break
        else:
            groups[key].append([node])
    for group in (group for same in groups.values() for group in same):
        if len(group) > 1 or members[group[0]].source.code in COMPLEX:
            yield group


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
    codes, count = typed.planes or (typed.written,), math.prod(kept)
    *starts, size = plane_starts(typed, count) if typed.planes else (0, count * size_of(codes[0]))
    why = "it is the result of a reduction" if len(members) == 1 else "it holds reductions' results"
    name = schedule.allocate(Temporary(size, kept, codes[0], why))
    order = memory_order(shape, contents(x.number for x in operands.values()).reads)
    text = ", ".join(member.text for member in members)
    schedule.kernels.append(Loop(shape, order, [], Reducing(request, operands, axes, name, text)))
    return [
        Read(name, code, start, values.laid_out(kept, range(len(kept)), size_of(code)))
        for code, start in zip(codes, starts, strict=True)
    ]


def _result(schedule: Schedule, member: Member, read: Read) -> Value:
    node, code = member.node, member.node.step.form.code
    if member.source.code in FLOATS and is_simple(node):
        schedule.origins[read.buffer, read.offset] = Origin(read, member.source, member.reduction)
    value = values.stored_value(read, member.kept, read.buffer)
    if read.code == code:
        return value
    return value._replace(code=code, number=converted(value.number, code))


def _as_stats(schedule: Schedule, members: Sequence[Member], fp64: bool) -> list[Value]:
    names = [member.request.rule.name for member in members]
    fields = tuple(sorted(names, key=FIELDS.index))
    ddof = next((x.request.parameter for x in members if x.request.parameter), 0.0)
    request = members[0].request._replace(
        rule=field_rule(fields, False), parameter=ddof, dtype=None
    )
    reads = _add_pass(schedule, request, members[0].operands, members, fp64)
    found = [_result(schedule, x, reads[fields.index(x.request.rule.name)]) for x in members]
    return [x._replace(text=f"{x.text}.{name}") for x, name in zip(found, names, strict=True)]


def _side_by_side(elements: Sequence[Number], operator: Operator, code: str) -> terms.Sample:
    parts = [*(x.re for x in elements), *[ex.constant(0, code)] * MOST_SUMS]
    return terms.Sample(Number(*parts[:2]), Number(*parts[2:4]))


@functools.cache
def _rule_of_sums(count: int) -> rules.Rule:
    """The complex operators sum each part apart."""

    def types(operator: str, given: rules.Given) -> rules.Typed:
        pair = f"c{2 * size_of(given.element)}"
        planes = (pair, pair) if count > 2 else ()
        return rules.Typed(operator, given.element, pair, pair, _side_by_side, planes=planes)

    return rules.Rule("sum", types, "caverage" if count > 2 else "csum")


def _as_sums(schedule: Schedule, members: Sequence[Member], fp64: bool) -> Iterator[Value]:
    first, code = members[0], part_of(members[0].source.code)
    parts = [part for member in members for part in member.source.number.parts]
    operands = {
        f"other{k}" if k else "a": Value(first.source.shape, code, Number(part), "")
        for k, part in enumerate(parts)
    }
    request = first.request._replace(rule=_rule_of_sums(len(parts)), dtype=None)
    reads = [
        plane._replace(code=code, offset=plane.offset + k * size_of(code))
        for plane in _add_pass(schedule, request, operands, members, fp64)
        for k in range(2)
    ]
    length = math.prod(first.source.shape[axis] for axis in first.reduction.axes)
    for position, member in enumerate(members):
        own = [reads.pop(0) for _ in member.source.number.parts]
        sums = [values.stored_value(read, member.kept, "").number.re for read in own]
        text = f"{own[0].buffer}[{position}]"
        if member.request.rule is rules.MEAN:
            sums = [total / values.fixed_scalar(length, code) for total in sums]
        if len(own) == 1:
            summing = member.reduction._replace(request=member.request._replace(rule=rules.SUM))
            schedule.origins[own[0].buffer, own[0].offset] = Origin(own[0], member.source, summing)
        yield Value(member.kept, member.source.code, Number(*sums), text)
