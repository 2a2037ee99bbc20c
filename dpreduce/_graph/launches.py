"""Turns a sequence of kernels into launches, with one for each kernel in each of its panels."""

from collections.abc import Iterator, Mapping, Sequence

from dpreduce._graph.binding import Binder, Bound, Places
from dpreduce._graph.kernels import Body, Loop, Panels
from dpreduce._graph.sequence import buffers_read
from dpreduce._graph.values import POSITIONS, TILE
from dpreduce._kernels.dispatch import pack_words
from dpreduce._runtime import side_by_side
from dpreduce._runtime.program import Launch, repeated

ALIGNMENT = 16  # panels whose arrays agree in their addresses modulo this share their kernels
MOST_LISTED = 1024  # a loop with more launches works them out as it runs
Variant = tuple[Loop, tuple[int, ...]]


class Launcher:
    """`homes` has the buffer whose memory each buffer takes."""

    def __init__(self, binder: Binder, kernels: Sequence[Loop], homes: Mapping[str, str]) -> None:
        self.binder, self.kernels = binder, kernels
        self.places = {name: (home, 0) for name, home in homes.items()}
        self.scratch: dict[str, int] = {}  # the bytes of what panels and single kernels need
        self.variants: dict[Variant, Bound] = {}
        self._names: dict[Loop, list[str]] = {}
        self._slots: dict[Body, Places] = {}
        self._plan(kernels, self.places, 0, set())
        # All are planned first, so that their code can be built side by side.
        unbound = [launch for x in self.variants.values() for launch in x.launches]
        ready = iter(side_by_side.bound(binder.site, unbound))
        for variant, own in self.variants.items():
            self.variants[variant] = own._replace(launches=[next(ready) for _ in own.launches])

    def first_of(self, kernel: Loop) -> Bound:
        return next(own for (x, _), own in self.variants.items() if x is kernel)

    def listed(self) -> Iterator[Launch]:
        for kernel in self.kernels:
            if kernel.panels and _kernels_run([kernel]) > MOST_LISTED:
                names = (self.places.get(x, (x, 0))[0] for x in self._buffers(kernel))
                yield repeated([*names, *self.scratch], _Later(self, kernel))
            else:
                yield from self.launches([kernel], self.places)

    def launches(self, kernels: Sequence[Loop], places: Places) -> Iterator[Launch]:
        for kernel in kernels:
            if kernel.panels:
                for number in range(kernel.panels.count):
                    body = kernel.panels.body(number)
                    own = _in_panel(kernel.panels, number, places) | self._slots[body]
                    yield from self.launches(body.kernels, own)
            else:
                for launch in self.variants[self._variant(kernel, places)].launches:
                    yield _placed(launch, places)

    def _buffers(self, kernel: Loop) -> list[str]:
        if kernel not in self._names:
            self._names[kernel] = sorted(
                {*buffers_read(kernel), *kernel.written()} - {POSITIONS, TILE}
            )
        return self._names[kernel]

    def _variant(self, kernel: Loop, places: Places) -> Variant:
        shifts = (places[x][1] if x in places else 0 for x in self._buffers(kernel))
        return kernel, tuple([shift % ALIGNMENT for shift in shifts])

    def _plan(
        self, kernels: Sequence[Loop], places: Places, level: int, seen: set[Variant]
    ) -> None:
        for kernel in kernels:
            if (variant := self._variant(kernel, places)) in seen:
                continue
            seen.add(variant)
            if not (panels := kernel.panels):
                self.variants[variant] = own = self.binder.bound(kernel, places)
                for buffer in own.scratch:
                    self._need(buffer.name, buffer.nbytes)
                continue
            # The alignments repeat, and only the last panel differs in size.
            for number in *range(min(panels.count - 1, ALIGNMENT)), panels.count - 1:
                body = panels.body(number)
                inside = _in_panel(panels, number, places) | self._slots_of(body, level)
                self._plan(body.kernels, inside, level + 1, seen)

    def _slots_of(self, body: Body, level: int) -> Places:
        """Loops over panels run one after another, so they all use the same memory."""
        if body not in self._slots:
            sizes = {home: body.buffers[home].size for home in body.homes.values()}
            homes = sorted(sizes, key=lambda home: -sizes[home])
            slots = {home: f"panel {level}.{rank}" for rank, home in enumerate(homes)}
            for home, slot in slots.items():
                self._need(slot, sizes[home])
            self._slots[body] = {name: (slots[home], 0) for name, home in body.homes.items()}
        return self._slots[body]

    def _need(self, name: str, size: int) -> None:
        self.scratch[name] = max(size, self.scratch.get(name, 0))


class _Later:
    """The launches of a loop, which are worked out anew for every call."""

    def __init__(self, launcher: Launcher, kernel: Loop) -> None:
        self.launcher, self.kernel = launcher, kernel

    def __iter__(self) -> Iterator[Launch]:
        return self.launcher.launches([self.kernel], self.launcher.places)


def _kernels_run(kernels: Sequence[Loop]) -> int:
    return sum(
        x.panels.count * _kernels_run(x.panels.usual.kernels) if x.panels else 1 for x in kernels
    )


def _in_panel(panels: Panels, number: int, places: Places) -> Places:
    found = dict(places)
    for name, (buffer, shift) in panels.aliases.items():
        home, start = places.get(buffer, (buffer, 0))
        found[name] = home, start + number * shift
    return found


def _placed(launch: Launch, places: Places) -> Launch:
    """A word that is a name stands for the first position of the panel."""
    words = launch.scalars
    if isinstance(words, tuple):
        words = tuple([pack_words([places[x][1]]) if isinstance(x, str) else x for x in words])
    return launch.moved(places)._replace(scalars=words)
