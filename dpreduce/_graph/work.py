"""Finds the program for some pending nodes by their key, and runs it.

The key holds the steps and how they connect, which inputs are the same, lie in one array or overlap
a write, their alignment, and which nodes are still referred to. It holds no number or address.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from dpreduce import _native
from dpreduce._arrays.base import Allocator, View
from dpreduce._core.forced import uses_work_groups
from dpreduce._core.layout import Description
from dpreduce._core.options import Options
from dpreduce._graph import contractions, einsum, exponentials, short_axes
from dpreduce._graph.node import INPUT, Form, Graph, Home, Node, Step, cast, dense_form
from dpreduce._graph.overlap import meet
from dpreduce._graph.prepare import program_for
from dpreduce._kernels.expression import in_order
from dpreduce._kernels.images import KernelUnavailable
from dpreduce._runtime import engine, repeat
from dpreduce._runtime.executor import Executable
from dpreduce._runtime.fallback import Outcome
from dpreduce._runtime.program import Program, Site

KEPT_PROGRAMS = 1024
ALIGNMENT = 16  # the most that a plan for a GPU makes use of
Store = tuple[Node, Node]  # a value, and the input that it is written to
# Each gives a better node with the same value, or None.
_REWRITES = (
    einsum.in_steps,
    contractions.as_product,
    short_axes.written_out,
    exponentials.in_one_pass,
)


class Memory:
    """An array of the library, whose memory inputs lie in."""

    __slots__ = ("__dict__", "address", "array", "form")
    is_exposed = False  # something that is not recorded may read it at any time
    is_borrowed = False  # something that is not recorded may write it too
    is_new = False  # the recorded work allocated it
    is_seen = False  # the library or the user has had an array in it
    known_export: object = None  # the mark of an export that `is_exposed` allows for already
    allocation: tuple[int, int] | None = None  # its address and size, if the array may be a view
    holder: Any = None  # a weak reference to its buffer, unless the caller keeps it alive
    name = ""  # for explain

    def __init__(self, array: Any, address: int, form: Form) -> None:
        self.array, self.address, self.form = array, address, form

    def strided(self, address: int, form: Form) -> Any:
        layout = form.dtype, form.shape, form.strides, form.writable or form.is_scalar
        return form.home.like.kind.strided(self.array, address, *layout)

    def view(self, address: int, form: Form) -> View:
        like, layout = form.home.like, (form.dtype, form.shape, form.strides)
        return View(
            like.kind, self.strided(address, form), like.backend, like.place, address, *layout
        )


walker = _native.GraphWalker(Node, Step, Form, Memory, meet)


def nodes_and_inputs(roots: Iterable[Node]) -> tuple[list[Node], list[Node]]:
    """All the nodes under these, and the distinct inputs among them."""
    _, nodes, inputs, *_ = walker.describe(list(roots), [], {}, 1)
    return nodes, inputs


class Prepared(NamedTuple):
    executable: Executable | None  # None if the work has to move to the host
    results: list[tuple[int, Form, Allocator]]  # each with the number of its node
    graph: Graph
    steps: list[Step]  # the key has their addresses, so they have to stay alive
    remade: list[int]  # the numbers of the huge nodes that it computes and does not keep


_prepared: dict[tuple[Any, ...], Prepared] = {}
repeat.caches.append(_prepared)


@functools.lru_cache(maxsize=256)
def _alignment(home: Home, options: Options) -> int:
    """A CPU's kernels load from any address, so one program there serves every offset."""
    site = Site(home.like.backend, home.like.place, options)
    return ALIGNMENT if uses_work_groups(site.backend, site.device(), options) else 1


class Work:
    """Computes these results and makes these stores, all on one device."""

    __slots__ = ("addresses", "arrays", "inputs", "nodes", "options", "prepared", "words")

    def __init__(
        self, results: list[Node], stores: list[Store], held: dict[Node, Any], options: Options
    ) -> None:
        home = (results or stores[0])[0].step.form.home
        alignment = 1 if home.like.backend == "host" else _alignment(home, options)
        self.options = options
        key, self.nodes, self.inputs, self.arrays, self.addresses, self.words, overlaps = (
            walker.describe(results, stores, held, alignment)
        )
        if (prepared := _prepared.get((key, options))) is None:
            others = [x for x in self.nodes[len(results) :] if x.operands and x in held]
            graph = self._graph(results, others, stores, overlaps)
            prepared = self._prepare(graph, [*results, *others], alignment)
            if len(_prepared) >= KEPT_PROGRAMS:
                _prepared.clear()
            _prepared[key, options] = prepared
        self.prepared = prepared

    def _graph(
        self,
        results: Sequence[Node],
        held: Sequence[Node],
        stores: Sequence[Store],
        overlaps: Sequence[tuple[int, int]],
    ) -> Graph:
        """A copy of the nodes that holds no data, and in which equal work is one node."""
        names = {(x.data[1], x.step): input_name(k) for k, x in enumerate(self.inputs)}
        data, words = dict[Node, Any](), 0
        for node in self.nodes:
            if node.step.operation is INPUT:
                data[node] = names[node.data[1], node.step]
            elif node.data:
                data[node], words = words, words + len(node.data) // 8
        copies, known = dict[Node, Node](), dict[Any, Node]()
        for node in in_order(self.nodes):
            parts = node.step, tuple(copies[x] for x in node.operands), data.get(node)
            if parts not in known:
                copy = Node(*parts)
                known[parts] = next(filter(None, (rewrite(copy) for rewrite in _REWRITES)), copy)
            copies[node] = known[parts]
        arrays = [x.data[0] for x in self.inputs]
        return Graph(
            [copies[x] for x in results],
            [copies[x] for x in held],
            [(copies[value], copies[target]) for value, target in stores],
            frozenset((input_name(a), input_name(b)) for a, b in overlaps),
            {input_name(k): arrays.index(x) for k, x in enumerate(arrays)},
        )

    def _prepare(self, graph: Graph, candidates: Sequence[Node], alignment: int) -> Prepared:
        """Makes the graph's executable, and the allocators of its results. The candidates are the
        nodes of its results, and then of its held values."""
        like, described = self.nodes[0].step.form.home.like, {}
        for place, (node, address) in enumerate(zip(self.inputs, self.addresses, strict=True)):
            layout = node.step.form.dtype, node.step.form.shape, node.step.form.strides
            described[input_name(place)] = Description(*layout, address % alignment)
        site, count = Site(like.backend, like.place, self.options), len(graph.results)
        try:
            program, kept, remade = program_for(graph, site, described)
            executable = Executable(program, list(described), like)
        except KernelUnavailable:
            executable, kept, remade = None, [], []
        stored = *candidates[:count], *(candidates[count + k] for k in kept)
        results = [(self.nodes.index(x), *allocator_for(x.step.form)) for x in stored]
        numbers = [self.nodes.index(candidates[count + k]) for k in remade]
        return Prepared(executable, results, graph, [x.step for x in self.nodes], numbers)

    def allocate(self) -> list[tuple[Node, Memory]]:
        """Each node that will be stored, with its memory."""
        made = []
        for number, form, (allocate, address_of) in self.prepared.results:
            self.arrays.append(array := allocate())
            self.addresses.append(address := address_of(array))
            made.append((self.nodes[number], Memory(array, address, form)))
        return made

    def explained(self) -> tuple[Any, list[str]]:
        """The plan, and its names for the results."""
        if executable := self.prepared.executable:
            return executable.program.plan, [x.name for x in executable.program.results]
        return self._on_host(self.options._replace(explain=True))[0], []

    def launch(self, made: Sequence[tuple[Node, Memory]]) -> None:
        if executable := self.prepared.executable:
            return executable.launch(self.arrays, self.addresses, self.words)
        targets = [memory.view(memory.address, node.step.form) for node, memory in made]
        views = self._views()
        targets += [views[target.data] for _, target in self.prepared.graph.stores]
        for target, result in zip(targets, self._on_host(self.options)[1] or (), strict=True):
            target.kind.assign(target, result)

    def _views(self) -> dict[str, View]:
        return {
            input_name(k): x.data[0].view(x.data[1], x.step.form) for k, x in enumerate(self.inputs)
        }

    def _on_host(self, options: Options) -> Outcome:
        inputs = self._views() or {"unread": self.nodes[0].step.form.home.like}
        request = _AsNewArrays(self.prepared.graph)
        return engine.run(request, options, inputs, scalars=self.words)


class _AsNewArrays:
    """A graph as a request that the engine can move to the host. Each of its results, and the value
    of each store, becomes a new array in C order."""

    def __init__(self, graph: Graph) -> None:
        self.results = []
        for node in *graph.results, *(value for value, _ in graph.stores):
            form = node.step.form
            self.results.append(cast(node, dense_form(form.home, form.code, form.shape)))

    def prepare(
        self, site: Site, inputs: Mapping[str, Description], out: Description | None, overlaps: bool
    ) -> Program:
        return program_for(Graph(self.results), site, inputs)[0]


def input_name(place: int) -> str:
    return f"@{place}@"


def allocator_for(form: Form) -> tuple[Form, Allocator]:
    """What makes the memory for a new array of this form, and the form of what that gives. Unless
    the array is in C order, it is a view of that."""
    like = form.home.like
    if form.strides != dense_form(form.home, form.code, form.shape).strides:
        form = dense_form(form.home, form.code, (form.size,))
    return form, like.kind.allocator(form.shape, form.dtype, like)
