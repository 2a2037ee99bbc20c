"""Goes through a graph, and decides which of its values are stored and which are recomputed."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence

from dpreduce._core.codes import COMPLEX, size_of
from dpreduce._core.layout import Description
from dpreduce._graph import operations, passes, products, values, views
from dpreduce._graph.kernels import MOST_COST, Loop, Schedule, fits, memory_order
from dpreduce._graph.node import (
    INPUT,
    JOIN,
    NUMBER,
    POSITION,
    PRODUCT,
    REDUCE,
    ROLL,
    SCAN,
    VIEW,
    Graph,
    Node,
    Shape,
    outermost_first,
)
from dpreduce._graph.values import POSITIONS, Read, Value, contents
from dpreduce._graph.wording import formula, running
from dpreduce._kernels import expression as ex
from dpreduce._kernels.casts import computed_as, converted
from dpreduce._kernels.expression import Number, in_order
from dpreduce._kernels.structs import FRAME_BUFFERS

# In steps such as an addition, for one element.
READ_COST = 16  # from memory
STORE_COST = 48  # with a read of what was stored
CHEAP = 3  # no more than finding a stored value
LEAST_BROADCAST = 4
MOST_USES = 64  # that are told apart
# A value with so many uses, and a chain of so many operations behind it, will be stored.
MANY_USES, LONG_CHAIN = 5, 4
# A loop's chain is cut at this cost, while its variables still fit one kernel together.
CHAIN_COST = MOST_COST * 2 // 3
# To make such a product again takes about as long as to store it and read it.
HUGE_BYTES, SHORT_SUM = 1 << 26, 64
# It has to dwarf its factors, or each turn of `x = x @ m` would make all the earlier ones again.
TIMES_ITS_FACTORS = 8
TOO_LARGE = "one kernel cannot hold the whole expression"
OVERWRITTEN = "a write would change what it is made of"


class Scheduler:
    def __init__(self, graph: Graph, inputs: Mapping[str, Description], fp64: bool) -> None:
        self.graph, self.inputs, self.fp64 = graph, inputs, fp64
        roots = [*graph.results, *(value for value, _ in graph.stores)]
        self.nodes, self.may_be_results = in_order(roots), {*graph.results, *graph.held}
        self.schedule, self.known = Schedule(), dict[Node, Value]()
        self.depths: dict[Node, int] = {}  # the reductions before each node, and itself
        self.heights: dict[Node, int] = {}  # the longest chain of operations that ends in each
        self.unserved = Counter(x for node in self.nodes for x in node.operands)  # its consumers
        for node in self.nodes:
            self.heights[node] = max((1 + self.heights[x] for x in node.operands), default=0)
            before = max((self.depths[x] for x in node.operands), default=0)
            self.depths[node] = before + (node.step.operation == REDUCE)
        self.evaluations = self._evaluations(roots)
        self.taken: set[str] = set()  # the buffers that are results
        self.stored: dict[Node, Value] = {}  # the reads of those
        self.scanned: dict[Node, Value] = {}
        self.factors = {_whole_of(x) for node in self.nodes for x in _factors_of(node)}
        self._run()
        # A rewrite may have done without a held value, as a product does without its terms.
        held = {node: k for k, node in enumerate(graph.held) if node in self.known}
        self.kept = [k for k, x in enumerate(graph.held) if x in held and self._is_worth_keeping(x)]
        self.remade = [held[x] for x in self._last_remade(roots, held)]
        self.results = list(
            map(self._result, (*graph.results, *(graph.held[k] for k in self.kept)))
        )
        for value, target in graph.stores:
            self._add_write(value, target)

    def _run(self) -> None:
        """Reductions of one depth do not depend on each other, and may share a pass."""

        def turn(node: Node) -> tuple[int, bool]:
            return self.depths[node], node.step.operation != REDUCE

        # By height, a loop's variables advance together, turn by turn.
        # A view or a roll may have its operand stored, so it comes before the operand's other uses.
        nodes = sorted(
            self.nodes,
            key=lambda x: (turn(x), self.heights[x], x.step.operation not in (VIEW, ROLL)),
        )
        for (_, others), group in itertools.groupby(nodes, turn):
            if others:
                self._read_back_results()
                for node in group:
                    self.known[node] = self._value(node)
                    self.unserved.subtract(node.operands)
                    self._store_if_factor(node)
                    self._store_if_used_often(node)
                    self._cut_if_long(node)
                continue
            members = {x: passes.Member(x, self._by_role(x, x.step.detail.roles)) for x in group}
            self.unserved.subtract(x for node in members for x in node.operands)
            self.known |= passes.reduced(self.schedule, members, self.fp64)

    def _still_needed(self) -> list[Node]:
        return [node for node in self.known if self.unserved[node]]

    def _read_back_results(self) -> None:
        """A result that the pass before can have stored is cheaper to read than to make again."""
        for node in (x for x in self._still_needed() if x in self.may_be_results):
            is_stored = node in self.graph.results or self._is_worth_keeping(node)
            if is_stored and self._extra_cost(self.known[node]) > READ_COST:
                self._store(node, "it is a result")

    def _cut_if_long(self, node: Node) -> None:
        """Stores all of a loop's variables at once, so that no turn is computed twice."""
        if self.unserved[node] > 1 and contents([self.known[node].number]).cost > CHAIN_COST:
            for x in self._still_needed():
                if contents([self.known[x].number]).cost > CHAIN_COST // 2:
                    self._store(x, TOO_LARGE)

    def _evaluations(self, roots: Sequence[Node]) -> dict[Node, float]:
        """How often the kernels would compute each element of a node, if nothing were stored. A
        node is left out unless it is the last one that is computed so often."""
        uses: dict[Node, dict[Hashable, int]] = defaultdict(dict)
        for node in roots:
            uses[node][node.step.form.shape, self.depths[node]] = node.step.form.size
        found, by_one_consumer = dict[Node, float](), defaultdict[Node, int](int)
        for node in reversed(self.nodes):
            own, size, operation = uses.pop(node, {}), node.step.form.size, node.step.operation
            if size and (len(own) > by_one_consumer[node] or len(own) >= MOST_USES):
                found[node] = sum(own.values()) / size
                if found[node] >= MANY_USES and self.heights[node] >= LONG_CHAIN:
                    own = {node: size}
            if operation == REDUCE:
                key = passes.pass_key(node) or (node.step.detail.request, node.operands)
                own = {(key, self.depths[node]): node.operands[0].step.form.size}
            elif operation in (SCAN, JOIN, PRODUCT):
                own = {node: size}
            elif operation in (VIEW, ROLL):
                own = {hash((node, key)): count for key, count in own.items()}
            for x in node.operands:
                by_one_consumer[x] = max(by_one_consumer[x], len(own))
                for key, count in itertools.islice(own.items(), MOST_USES):
                    uses[x][key] = min(count, x.step.form.size)
        return found

    def _store(self, node: Node, why: str, order: Shape | None = None) -> Value:
        if order is None and node in self.may_be_results:
            order = outermost_first(node.step.form.strides)
        self.known[node] = self.schedule.store(self.known[node], why, order)
        return self.known[node]

    def _extra_cost(self, value: Value) -> int:
        """What computing an element costs beyond reading a stored one."""
        reads, _, cost = contents([value.number])
        size = math.prod(value.shape)
        whole = {x.buffer for x in reads if x.elements(value.shape) == size} - {POSITIONS}
        # Slices of one array mostly meet in the cache, as those of a stencil do.
        from_memory = {self.graph.arrays.get(name, name) for name in whole}
        return cost and cost + READ_COST * (len(from_memory) - 1)

    def _store_if_factor(self, node: Node) -> None:
        """Stores a product's factor before views of it are taken, so that both sides of `x.T @ x`
        share one copy."""
        if node in self.factors and not self.known[node].plain_read:
            order = outermost_first(node.step.form.strides) if node in self.may_be_results else None
            self.known[node] = products.store_factor(self.schedule, self.known[node], order)

    def _store_if_used_often(self, node: Node) -> None:
        times = self.evaluations.get(node, 1)
        if times > 1 and self._extra_cost(self.known[node]) * (times - 1) > STORE_COST:
            self._store(node, f"it is costly, and used {math.ceil(times)} times")

    def _is_worth_keeping(self, node: Node) -> bool:
        """Whether to store a value that later work may use again."""
        value, size = self.known[node], node.step.form.size
        is_sliced = any(
            x.step.operation == VIEW and x.operands[0] is node and x.step.form.size < size
            for x in self.nodes
        )
        if not is_sliced and self._is_cheaper_made_again(node):
            return False
        # A loop over the slices of a stored array needs one plan, as addresses are not in its key.
        if is_sliced or (value.plain_read and value.plain_read.buffer in self.schedule.buffers):
            return True
        reads = contents([value.number]).reads
        is_broadcast = all(x.elements(value.shape) < size for x in reads)
        took_a_kernel = any(x.buffer in self.schedule.buffers for x in reads)
        return not is_broadcast and (took_a_kernel or self._extra_cost(value) > READ_COST)

    def _is_cheaper_made_again(self, node: Node) -> bool:
        """Whether it is huge, and comes straight from products whose sums are short."""
        names = {x.buffer for x in contents([self.known[node].number]).reads}
        return node.step.form.nbytes >= HUGE_BYTES and any(
            x.product and x.product.target.buffer in names and _is_quickly_made(x)
            for x in self.schedule.kernels
        )

    def _last_remade(self, roots: Sequence[Node], held: Mapping[Node, int]) -> set[Node]:
        """The held values that are cheaper made again, less those that only such values need."""
        remade = {
            x for x, k in held.items() if k not in self.kept and self._is_cheaper_made_again(x)
        }
        needed = set(roots)
        for node in reversed(self.nodes) if remade else ():
            if node in needed and node not in remade:
                needed.update(node.operands)
        return remade & needed

    def _store_if_spread(self, node: Node, size: int) -> Value:
        times = size // max(node.step.form.size, 1)
        if times >= LEAST_BROADCAST and contents([self.known[node].number]).cost > CHEAP:
            self._store(node, f"it is costly, and {times:,} times smaller than its broadcast")
        return self.known[node]

    def _operands(self, node: Node, shape: Shape, spare_arrays: int = 2) -> list[Value]:
        """The operands in this shape, with room in one kernel for the operation itself."""
        while True:
            found = [self._store_if_spread(x, math.prod(shape)) for x in node.operands]
            found = [values.broadcast(x, shape) for x in found]
            if fits(contents(x.number for x in found), spare_arrays):
                return found
            sizes = {x: contents([self.known[x].number]) for x in node.operands}
            self._store(max(sizes, key=lambda x: sizes[x].cost + sizes[x].arrays), TOO_LARGE)

    def _by_role(self, node: Node, roles: Sequence[str]) -> dict[str, Value]:
        found = self._operands(node, node.operands[0].step.form.shape, FRAME_BUFFERS)
        return dict(zip(roles, found, strict=True))

    def _value(self, node: Node) -> Value:
        operation, form, detail = node.step.operation, node.step.form, node.step.detail
        code, shape = form.code, form.shape
        if operation == INPUT:
            read = Read(node.data, code, 0, self.inputs[node.data].strides)
            return values.stored_value(read, shape, node.data)
        if operation == NUMBER:
            parts = range(1 + (code in COMPLEX))
            words = (ex.scalar(node.data + k, computed_as(code)) for k in parts)
            return Value(shape, code, Number(*words), f"${node.data}$")
        if operation == POSITION and not shape:
            return Value(shape, code, Number(ex.constant(detail[0], code)), str(detail[0]))
        if operation == POSITION:
            wide = values.stored_value(Read(POSITIONS, "i8", *detail), shape, "position")
            return wide._replace(code=code, number=converted(wide.number, code))
        if operation in (VIEW, ROLL):
            return self._moved(node)
        if operation == JOIN:
            return self._joined(node)
        if operation == SCAN:
            return self._scanned(node)
        if operation == PRODUCT:
            given = (self.known[x] for x in node.operands)
            stored = [x if x.plain_read else products.store_factor(self.schedule, x) for x in given]
            return products.add_product(self.schedule, detail, stored, form)
        return self._elementwise(node)

    def _elementwise(self, node: Node) -> Value:
        step, form = node.step, node.step.form
        operands = self._operands(node, form.shape)
        if step.operation == operations.CAST and operands[0].code == form.code:
            return operands[0]
        number = operations.lowered(
            step.operation, step.detail, form.code, [x[1:3] for x in operands]
        )
        return Value(form.shape, form.code, number, formula(step, [x.text for x in operands]))

    def _scanned(self, node: Node) -> Value:
        """One kernel makes all the results of a scan that this graph needs."""
        request, roles, _ = node.step.detail
        if node not in self.scanned:
            same = {
                x.step.detail[2]: x
                for x in self.nodes
                if (x.step.operation, x.operands) == (SCAN, node.operands)
                and x.step.detail[0] == request
            }
            by_role, wanted = self._by_role(node, roles), tuple(sorted(same))
            typed, _ = request.types(passes.described(by_role), self.fp64)
            request = request._replace(wanted=wanted if typed.planes else ())
            typed, _ = request.types(passes.described(by_role), self.fp64)
            text = running(request, [x.text for x in by_role.values()])
            results = self.schedule.add_scan(request, by_role, typed, text)
            self.scanned |= zip((same[k] for k in wanted), results, strict=True)
        return self.scanned[node]

    def _moved(self, node: Node) -> Value:
        (source,), form, detail = node.operands, node.step.form, node.step.detail
        value = self._store_if_spread(source, form.size)
        if node.step.operation == VIEW:
            found, order = (
                views.viewed(value, detail[0], detail[1], form),
                outermost_first(detail[0]),
            )
            why = "no strides give its new shape"
        else:
            found, order = views.rolled(value, *detail), None
            why = "it is rolled along an axis on which it depends by position"
        if found and fits(contents([found.number]), 2):
            return found
        self._store(source, TOO_LARGE if found else why, order)
        return self._moved(node)

    def _joined(self, node: Node) -> Value:
        """Each part is stored straight into its place."""
        form, axis = node.step.form, node.step.detail
        order, why = outermost_first(form.strides), "it is joined from parts"
        whole, offset = self.schedule.new_array(form.shape, form.code, order, why), 0
        for part in (self.known[x] for x in node.operands):
            target = values.stored_value(whole._replace(offset=offset), part.shape, "").plain_read
            assert target
            offset += part.shape[axis] * whole.strides[axis]
            own_order = tuple(d for d in order if part.shape[d] != 1)
            self.schedule.kernels.append(Loop(part.shape, own_order, [(target, part)]))
        return values.stored_value(whole, form.shape, whole.buffer)

    def _result(self, node: Node) -> str:
        """A buffer that holds just this value, in the right order, becomes the result itself."""
        value, form, buffers = self.known[node], node.step.form, self.schedule.buffers
        read, order = value.plain_read, outermost_first(form.strides)
        if (
            not read
            or read
            != Read(
                read.buffer, form.code, 0, values.laid_out(form.shape, order, size_of(form.code))
            )
            or read.buffer not in buffers.keys() - self.taken
            or buffers[read.buffer].size != form.nbytes
        ):
            read = self.schedule.store(value, "it is a result", order).plain_read
            assert read
        self.taken.add(read.buffer)
        self.stored[node] = values.stored_value(read, form.shape, read.buffer)
        return read.buffer

    def _add_write(self, node: Node, target: Node) -> None:
        """A kernel may read the very element that it writes. What else of the value could be
        overwritten is copied first: the reads if they are small, or else the whole value."""
        shape, size = target.step.form.shape, target.step.form.size
        own = self._value(target).plain_read
        assert own
        value = values.broadcast(self._store_if_spread(node, size), shape)
        written = [own.buffer, *(x.written()[0] for x in self.schedule.writes)]
        endangered = [
            read
            for read in contents([value.number]).reads
            if read != own and any((x, read.buffer) in self.graph.overlaps for x in written)
        ]
        write = Loop(shape, memory_order(shape, [own]), [(own, value)], in_place=True)
        if all(x.is_strided for x in endangered) and (
            LEAST_BROADCAST * sum(x.elements(shape) for x in endangered) <= size
        ):
            write.replace_reads({x: self._copy(x, shape) for x in endangered})
        else:
            copy = self.stored.get(node) or self.schedule.store(self.known[node], OVERWRITTEN)
            write.stores = [(own, values.broadcast(copy, shape))]
        self.schedule.writes.append(write)

    def _copy(self, read: Read, shape: Shape) -> Number:
        own = tuple(n if stride else 1 for n, stride in zip(shape, read.strides, strict=True))
        return self.schedule.store(values.stored_value(read, own, read.buffer), OVERWRITTEN).number


def _is_quickly_made(product: Loop) -> bool:
    elements = sum(x.elements(product.shape) for x in products.factors_of(product))
    is_spread = TIMES_ITS_FACTORS * elements <= math.prod(product.output_shape)
    return is_spread and product.shape[-1] <= SHORT_SUM


def _factors_of(node: Node) -> Sequence[Node]:
    return node.operands if node.step.operation == PRODUCT else ()


def _whole_of(node: Node) -> Node:
    """The node that this is a view of, unless that has more elements."""
    while node.step.operation == VIEW and node.operands[0].step.form.size <= node.step.form.size:
        (node,) = node.operands
    return node
