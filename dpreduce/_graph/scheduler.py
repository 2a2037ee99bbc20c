"""Goes through a graph, and decides which of its values are stored and which are recomputed."""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Mapping

from dpreduce._core.codes import COMPLEX, size_of
from dpreduce._core.layout import Description
from dpreduce._graph import graph, operations, passes, values
from dpreduce._graph.casts import computed_as
from dpreduce._graph.graph import Graph, Node, Shape
from dpreduce._graph.kernels import Schedule, fits
from dpreduce._graph.values import Read, Value, contents
from dpreduce._graph.wording import call, formula
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Number
from dpreduce._kernels.structs import FRAME_BUFFERS, MOST_ARRAYS

# In steps such as an addition, for one element.
READ_COST = 16  # from memory
STORE_COST = 48  # with a read of what was stored
CHEAP = 3  # no more than finding a stored value
LEAST_BROADCAST = 4
MOST_USES = 64  # that are told apart
TOO_LARGE = "one kernel cannot hold the whole expression"


class Scheduler:
    def __init__(self, traced: Graph, inputs: Mapping[str, Description], fp64: bool) -> None:
        self.nodes, self.inputs, self.fp64 = traced.nodes, inputs, fp64
        self.schedule, self.known = Schedule(), dict[int, Value]()
        self.depths: list[int] = []  # the reductions before each node, and itself
        for node in self.nodes:
            before = max((self.depths[k] for k in node.operands), default=0)
            self.depths.append(before + (node.operation == graph.REDUCE))
        self.evaluations = self._evaluations(traced.results)
        self.taken: set[str] = set()
        self._run()
        self.results = [self._result(number) for number in traced.results]

    def _run(self) -> None:
        """Reductions of one depth do not depend on each other, and may share a pass."""

        def turn(number: int) -> tuple[int, bool]:
            return self.depths[number], self.nodes[number].operation != graph.REDUCE

        for (_, others), group in itertools.groupby(sorted(range(len(self.nodes)), key=turn), turn):
            if others:
                for number in group:
                    self.known[number] = self._value(self.nodes[number])
                    self._store_if_used_often(number)
                continue
            members = {number: self._member(self.nodes[number]) for number in group}
            self.known |= passes.reduced(self.schedule, members, self.fp64)

    def _evaluations(self, results: tuple[int, ...]) -> dict[int, float]:
        """How often the kernels would compute each element of a node, if nothing were stored. It is
        left out unless the node is the last one that is computed so often."""
        uses: dict[int, dict[Hashable, int]] = defaultdict(dict)
        for number in results:
            shape = self.nodes[number].shape
            uses[number][shape, self.depths[number]] = math.prod(shape)
        found, by_one_consumer = {}, defaultdict[int, int](int)
        for number, node in reversed(list(enumerate(self.nodes))):
            own, size = uses.pop(number, {}), math.prod(node.shape)
            if size and (len(own) > by_one_consumer[number] or len(own) >= MOST_USES):
                found[number] = sum(own.values()) / size
            if node.operation == graph.REDUCE:
                source = self.nodes[node.operands[0]]
                key = passes.pass_key(node, source.code, source.shape) or number
                own = {(key, self.depths[number]): math.prod(source.shape)}
            elif node.operation == graph.SCAN:
                own = {(graph.SCAN, number): size}
            elif node.operation in graph.VIEWS:
                own = {hash((number, key)): count for key, count in own.items()}
            for k in node.operands:
                most = math.prod(self.nodes[k].shape)
                by_one_consumer[k] = max(by_one_consumer[k], len(own))
                for key, count in itertools.islice(own.items(), MOST_USES):
                    uses[k][key] = min(count, most)
        return found

    def _store(self, number: int, why: str, order: tuple[int, ...] | None = None) -> Value:
        self.known[number] = self.schedule.store(self.known[number], why, order)
        return self.known[number]

    def _store_if_used_often(self, number: int) -> None:
        value, times = self.known[number], self.evaluations.get(number, 1)
        if times <= 1:
            return
        reads, _, cost = contents([value.number])
        size = math.prod(value.shape)
        from_memory = {read.buffer for read in reads if read.elements(value.shape) == size}
        if (cost + READ_COST * (len(from_memory) - 1)) * (times - 1) > STORE_COST and cost:
            self._store(number, f"it is costly, and used {math.ceil(times)} times")

    def _spread(self, number: int, shape: Shape) -> Value:
        value = self.known[number]
        times = math.prod(shape) // max(math.prod(value.shape), 1)
        if times >= LEAST_BROADCAST and contents([value.number]).cost > CHEAP:
            value = self._store(
                number, f"it is costly, and {times:,} times smaller than its broadcast"
            )
        return values.broadcast(value, shape)

    def _operands(self, node: Node, shape: Shape) -> list[Value]:
        """With room in one kernel for the operation itself."""
        while True:
            found = [self._spread(number, shape) for number in node.operands]
            if fits(contents(x.number for x in found), stores=2):
                return found
            sizes = {k: contents([self.known[k].number]) for k in node.operands}
            self._store(max(sizes, key=lambda k: sizes[k].cost + len(sizes[k].reads)), TOO_LARGE)

    def _member(self, node: Node) -> passes.Member:
        operands = self._operands(node, self.nodes[node.operands[0]].shape)
        return passes.Member(node, dict(zip(node.detail.roles, operands, strict=True)))

    def _value(self, node: Node) -> Value:
        operation, code, shape, numbers, detail = node
        if operation == graph.INPUT:
            read = Read(detail, code, 0, self.inputs[detail].strides)
            return values.stored_value(read, shape, detail)
        if operation == graph.NUMBER:
            parts = (ex.scalar(detail + k, computed_as(code)) for k in range(1 + (code in COMPLEX)))
            return Value(shape, code, Number(*parts), f"${detail}$")
        if operation == graph.BROADCAST:
            return self._spread(numbers[0], shape)
        if operation in graph.VIEWS:
            if view := values.viewed(self.known[numbers[0]], operation, shape, detail):
                return view
            in_c_order = tuple(range(len(self.nodes[numbers[0]].shape)))
            self._store(numbers[0], "no strides give its new shape", in_c_order)
            return self._value(node)
        operands = self._operands(node, shape)
        if operation == graph.SCAN:
            if len(contents([operands[0].number]).reads) + FRAME_BUFFERS >= MOST_ARRAYS:
                operands = [self._store(numbers[0], TOO_LARGE)]
            function, arguments = detail.text
            text = call(function, [operands[0].text, arguments])
            return self.schedule.add_scan(detail, operands[0], code, text)
        number = operations.applied(
            operation, operands[-1].code, code, [x.number for x in operands], detail
        )
        return Value(shape, code, number, formula(node, [x.text for x in operands]))

    def _result(self, number: int) -> Read:
        """A buffer that holds just this value becomes the result itself."""
        value, buffers = self.known[number], self.schedule.buffers
        read, size = value.plain_read, size_of(value.code)
        if read and read.buffer in buffers and read.buffer not in self.taken and not read.offset:
            order = sorted(range(len(value.shape)), key=read.strides.__getitem__, reverse=True)
            fills = buffers[read.buffer].size == math.prod(value.shape) * size
            if fills and read.strides == values.laid_out(value.shape, order, size):
                self.taken.add(read.buffer)
                return read
        read = self.schedule.store(value, "it is a result").plain_read
        assert read
        return read
