"""The work that has been recorded and has not run, and the rules for when it has to.

One rule keeps reads and writes in order: no pending node reads memory that an earlier pending
store writes. A read or a second store that would do so runs the stores first. Before a store runs,
every value that still depends on the old elements is computed, or gets a copy of them.
"""

import itertools
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any
from weakref import WeakKeyDictionary, ref

from dpreduce._core.layout import broadcast_strides
from dpreduce._core.options import Options
from dpreduce._graph.node import Form, Node, Shape, Step, cast, dense_form, outermost_first
from dpreduce._graph.overlap import overlap
from dpreduce._graph.work import Memory, Store, Work, nodes_and_inputs, walker
from dpreduce._recording import signals
from dpreduce._recording.callers import users_place
from dpreduce._recording.notes import Notes
from dpreduce._recording.recorded import Buffer, quick

MOST_OPERATIONS, MOST_STORES = 256, 32
# Dead arrays that only pending work keeps may take so many times the largest one, and some bytes.
DEAD_ARRAYS, DEAD_BYTES = 2, 1 << 20
# A value of so many bytes, and so many times its inputs, is stored only if it is asked for.
SPREAD_BYTES, SPREAD_TIMES = 1 << 26, 8
# A huge product that so many runs have made without keeping it is stored by the next, as a loop
# seems to read it. A larger one than this may not fit in memory, and is always made again.
MOST_REMAKES, MOST_REMADE_BYTES = 4, 1 << 30
MOST_UNREAD = 64
MOST_EXPORTS = 64  # beyond this, all memory between them counts as exported
Region = tuple[Form, int]  # with the address of its first element


class Pending:
    # Most calls need none of these, and a class's defaults cost them nothing.
    notes: Notes | None = None
    exported: Sequence[tuple[int, int]] = ()  # bytes that may change at any time, unseen
    peers: Sequence["Pending"] = ()  # all that may see the same arrays, with this one
    owner = 0  # the thread that records, if there are peers. Any thread may then run the work
    borrowed: Sequence[Region] = ()  # what the latest operation reads of such memory
    is_careful = False  # whether a read must check for pending stores or exported memory
    borrows = False  # whether it has met an array that is not recorded
    dpnp: Any = None  # its DpnpArrays, if it records those
    shares_arrays = False  # with another thread
    # The latest pending values that nothing has used, whether or not their arrays are still alive.
    # A wait computes them, or code that is timed with its result thrown away would take no time.
    unread: dict[Node, None] | None = None
    runs = 0
    runs_waited_for: Mapping[Any, int] = {}  # by other threads, on each queue
    countdown, new_bytes = MOST_OPERATIONS, 0
    remakes: WeakKeyDictionary[Buffer, int] | None = None
    _cut_place: Any = None

    def __init__(self, options: Options) -> None:
        self.options = options
        self.lock: AbstractContextManager[Any] = threading.RLock()
        self.stores: list[Store] = []
        self.buffers: list[ref[Buffer]] = []  # those that have been pending since the last run

    def live(self) -> dict[Node, Buffer]:
        """The pending buffers that something still refers to, by their nodes."""
        return quick.live(self.buffers)

    def before_reading(self, memory: Memory, form: Form, address: int) -> None:
        self.run_stores_to(form, address)
        if memory.is_borrowed or self.is_exported(memory, form, address):
            self.borrowed = [*self.borrowed, (form, address)]

    def run_stores_to(self, form: Form, address: int) -> None:
        for pending in self.peers or (self,):
            for _, target in pending.stores:
                if overlap(target.step.form, target.data[1], form, address):
                    pending.run()
                    break

    def stores_near(self, low: int, high: int) -> bool:
        """A quick test that misses no pending store to the bytes between these addresses."""
        return any(
            x.data[1] + x.step.form.low < high and low < x.data[1] + x.step.form.high
            for _, x in self.stores
        )

    def make_way(self, regions: Sequence[Region]) -> None:
        """Runs the work that reads or writes these regions, if there is any."""
        nodes = self.live() | {node: None for store in self.stores for node in store}
        if nodes and walker.readers(nodes, [], list(regions))[0]:
            self.run(overwritten=regions)

    def is_exported(self, memory: Memory, form: Form, address: int) -> bool:
        for low, high in self.exported:
            if address + form.low < high and low < address + form.high:
                return True
        return bool(memory.is_seen and self.dpnp and self.dpnp.is_exported(memory))

    def export(self, low: int, high: int) -> None:
        spans = {*self.exported, (low, high)}
        if len(spans) > MOST_EXPORTS:
            spans = {(min(spans)[0], max(high for _, high in spans))}
        self.exported, self.is_careful = list(spans), True

    def note_held(self, memory: Memory, buffer: Buffer) -> None:
        """Takes note of memory whose arrays may die while pending work still reads it."""
        memory.holder = ref(buffer)
        self.new_bytes += _allocation(memory)[1]

    def note_new(self, memory: Memory, buffer: Buffer) -> None:
        """Takes note of memory that was just allocated, and so cannot have been exported."""
        self.note_held(memory, buffer)
        memory.is_new = True
        if self.exported:
            low, high = memory.address + memory.form.low, memory.address + memory.form.high
            pieces = (x for a, b in self.exported for x in ((a, min(b, low)), (max(a, high), b)))
            self.exported = [(a, b) for a, b in pieces if a < b]

    def store(self, value: Node, target: Node) -> None:
        """Adds a pending store. The caller has run those that overlap the target."""
        form, (memory, address) = target.step.form, target.data
        with self.lock:
            for peer in self.peers:
                if peer is not self:
                    peer.make_way([(form, address)])
            if self.notes:
                self.notes.before_writing(memory, address, form)
            self.stores, self.is_careful = [*self.stores, (value, target)], True
            at_once = memory.is_exposed or self.borrowed or self.is_exported(memory, form, address)
            try:
                if at_once or len(self.stores) == MOST_STORES:
                    self.run(overwritten=self.borrowed)
                    self.borrowed = ()
            except BaseException:
                # A statement that raises must not write later.
                self.stores = [x for x in self.stores if x[1] is not target]
                raise

    def catch_up(self) -> None:
        """Runs what reads borrowed memory, and cuts a graph that has grown too long."""
        if self.borrowed:
            self.run(overwritten=self.borrowed)
            self.borrowed = ()
        if self.countdown < 0:
            if unread := self.unread:
                self.unread = dict.fromkeys(list(unread)[-MOST_UNREAD:])
            self._cut_if_long()

    def _cut_if_long(self) -> None:
        # A loop is cut at the same place in each of its turns, so that its pieces share a program.
        place = users_place()
        if self._cut_place not in (None, place) and self.countdown > -MOST_OPERATIONS:
            return
        self.countdown = MOST_OPERATIONS
        with self.lock:
            live = self.live()
            if len(nodes_and_inputs(live)[0]) > MOST_OPERATIONS:
                self._cut_place = place
                self.run([x for node, x in live.items() if not _is_spread(node)])

    def run(
        self,
        wanted: Iterable[Buffer] | None = (),
        *,
        nodes: Sequence[Node] = (),
        overwritten: Sequence[Region] = (),
    ) -> None:
        """Makes the pending stores, and gives memory to the wanted buffers, or with None to all.
        Afterwards each of `nodes` is an input, and nothing pending reads what is overwritten."""
        with self.lock:
            live, stores, copies = self.live(), self.stores, {}
            if wanted is None:
                results = list(live)
            else:
                results = []
                if wanted or nodes:
                    results = list(dict.fromkeys([*(x.node for x in wanted if x.node), *nodes]))
                if live and (stores or overwritten):
                    regions = [*overwritten, *[(x.step.form, x.data[1]) for _, x in stores]]
                    readers, inputs = walker.readers(live, results, regions)
                    copies = _cheaper_copies(readers, inputs) if readers else {}
                    results += copies or readers
            if len(results) + len(stores) == 1:
                self._run_on_device(results, stores, live, copies)
            elif results or stores:
                for here, own in _by_device(results, stores):
                    self._run_on_device(here, own, live, copies)
            if self.new_bytes > DEAD_BYTES and wanted is not None:
                self.free_dead_memory()

    def start_afresh(self) -> None:
        """Comes after the user has needed a value. Unless much is pending, what follows is then cut
        as it was the last time, whatever came before, and so finds the same programs."""
        if self.countdown < MOST_OPERATIONS and self.owner == threading.get_ident():
            live = self.live()
            if not live or len(nodes_and_inputs(live)[0]) < MOST_OPERATIONS // 2:
                self.countdown, self._cut_place = MOST_OPERATIONS, None

    def _run_on_device(
        self,
        results: list[Node],
        stores: list[Store],
        live: dict[Node, Buffer],
        copies: dict[Node, list[Node]],
    ) -> None:
        work = Work(results, stores, live, self.options)
        if work.prepared.remade and (due := self._remade_too_often(work, live)):
            work = Work([*results, *due], stores, live, self.options)
        self.runs += 1
        made = work.allocate()
        if self.notes:
            self.notes.add_kernels(work, made)
        if stores:
            signals.watch(self)
        # Half of a write in place could be neither undone nor made again.
        with signals.uninterrupted if stores else self.lock:
            if self.peers and self.owner != threading.get_ident():
                self.shares_arrays = True
                _launch_for_another_thread(work, made)
            else:
                work.launch(made)
            if stores:
                is_all = stores is self.stores
                self.stores = [] if is_all else [x for x in self.stores if x not in stores]
                self.is_careful = bool(self.stores or self.exported or self.peers or self.borrows)
            # Each computed node becomes an input, so that other pending nodes read its memory.
            for node, memory in made:
                form, data = node.step.form, (memory, memory.address)
                if buffer := live.pop(node, None):
                    buffer.memory, buffer.node = memory, None
                    self.note_new(memory, buffer)
                for same in copies.get(node) or (node,):
                    step = _repeated(form, same.step.form.shape).input
                    same.step, same.operands, same.data = step, (), data
                if self.unread:
                    self.unread.pop(node, None)

    def _remade_too_often(self, work: Work, live: Mapping[Node, Buffer]) -> list[Node]:
        counts = self.remakes = self.remakes or WeakKeyDictionary()
        nodes = [work.nodes[number] for number in work.prepared.remade]
        for node in nodes:
            counts[live[node]] = counts.get(live[node], 0) + 1
        due = (x for x in nodes if counts[live[x]] > MOST_REMAKES)
        return [x for x in due if x.step.form.nbytes <= MOST_REMADE_BYTES]

    def free_dead_memory(self) -> None:
        """Runs the work that keeps too much memory alive after its arrays have died."""
        if self.new_bytes <= DEAD_BYTES:
            return
        self.new_bytes = 0
        with self.lock:
            live = self.live()
            roots = [*live, *itertools.chain(*self.stores), *(self.unread or ())]
            memories = {x.data[0] for x in nodes_and_inputs(roots)[1]}
            dead = {x for x in memories if x.holder and not x.holder()}
            sizes = dict(map(_allocation, dead)).values()
            if sum(sizes) > DEAD_ARRAYS * max(sizes, default=0) + DEAD_BYTES:
                if self.unread:
                    self.unread.clear()
                readers, _ = walker.readers(live, [], [(x.form, x.address) for x in dead])
                self.run([live[x] for x in readers if not _is_spread(x)])


def _is_spread(node: Node) -> bool:
    """Whether a value is a short expression over a large broadcast, which may not fit in memory."""
    if (nbytes := node.step.form.nbytes) < SPREAD_BYTES:
        return False
    nodes, inputs = nodes_and_inputs([node])
    kept = dict(_allocation(x.data[0]) for x in inputs)
    return len(nodes) <= MOST_OPERATIONS // 4 and SPREAD_TIMES * sum(kept.values()) <= nbytes


def _allocation(memory: Memory) -> tuple[int, int]:
    """The address and the size of all that the memory keeps alive."""
    return memory.allocation or (memory.address, memory.form.nbytes)


def _launch_for_another_thread(work: Work, made: Sequence[tuple[Node, Memory]]) -> None:
    """The library may not order this thread's work with that of the thread that recorded it."""
    like = work.nodes[0].step.form.home.like
    like.kind.wait_for_threads(like.array)
    work.launch(made)
    like.kind.wait_for_threads(like.array)


def _by_device(
    results: list[Node], stores: list[Store]
) -> Iterable[tuple[list[Node], list[Store]]]:
    groups: dict[Any, tuple[list[Node], list[Store]]] = defaultdict(lambda: ([], []))
    for node in results:
        groups[node.step.form.home.like.place][0].append(node)
    for store in stores:
        groups[store[1].step.form.home.like.place][1].append(store)
    return groups.values()


def _cheaper_copies(readers: Sequence[Node], inputs: Sequence[Node]) -> dict[Node, list[Node]]:
    """Nodes that copy the inputs, each with the inputs that it replaces. There are none unless they
    are much smaller than the values that read those inputs."""
    twins: dict[tuple[int, Step], list[Node]] = {}
    for x in inputs:
        twins.setdefault((x.data[1], x.step), []).append(x)
    copies = {}
    for (_, step), same in twins.items():
        form = step.form
        shape = tuple(n if x else min(n, 1) for n, x in zip(form.shape, form.strides, strict=True))
        unrepeated = Node(form.viewed(shape, form.strides).input, (), same[0].data)
        dense = dense_form(form.home, form.code, shape, outermost_first(form.strides))
        copies[cast(unrepeated, dense)] = same
    spared = sum([x.step.form.nbytes for x in readers])
    return copies if spared > 2 * sum([x.step.form.nbytes for x in copies]) else {}


def _repeated(form: Form, shape: Shape) -> Form:
    """The form of a stored value as an input of this shape, to which it broadcasts."""
    if shape == form.shape:
        return form
    return form.viewed(shape, broadcast_strides(form.shape, form.strides, len(shape)))
