"""Fits a generated operator to a framed kernel: that of groups, a scan or a window."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dpreduce._kernels.catalogue import Kernel, generated_kernel
from dpreduce._kernels.expression import Number, constant
from dpreduce._kernels.framed_catalogue import RUNNING
from dpreduce._kernels.generated.cpu import state_bytes
from dpreduce._kernels.generated.words import GPU_WORD
from dpreduce._kernels.loader import Source
from dpreduce._plans.reduce import generating
from dpreduce._plans.reduce.generating import Built, Numbers, Pass
from dpreduce._plans.reduce.settings import Member
from dpreduce._plans.shared.computed import Computed


class Fitted(NamedTuple):
    built: Built
    kernel: Kernel
    words: int  # of a GPU's state, or zero on a CPU

    @classmethod
    def of(cls, built: Built, kind: str, *, on_gpu: bool, with_results: bool = True) -> "Fitted":
        with_results = with_results and kind in RUNNING  # others store them without moving them
        if not on_gpu:
            return cls(
                built, generated_kernel(kind, f"u{built.unit(with_results=with_results)}"), 0
            )
        words = generating.word_class(built.words(with_results=with_results))
        return cls(built, generated_kernel(kind, GPU_WORD, words), words)

    @property
    def unit(self) -> int:
        return int(self.kernel.types.value[1:])

    @property
    def state_bytes(self) -> int:
        return 4 * self.words or state_bytes(self.built.operator, self.unit)

    def source(self, computed: Computed, steps: str, *, in_vectors: bool = True) -> Source:
        """The positions count through `computed.order`. The steps are those of a CPU's kernel."""
        _, source = computed.walked(frozenset(computed.order), (), 1, indexed=False)
        if self.words:
            return self.built.on_gpu(source, self.words)
        return self.built.on_cpu(source, self.unit, steps, in_vectors=in_vectors)


def shared_by(
    members: Sequence[Member],
    computed: Computed,
    roles: Sequence[str],
    axes: Sequence[int],
    longest: float,
    *,
    first_index: int = 0,
    last_index: int | None = None,
) -> tuple[Computed, Pass]:
    """The arrays, with one of positions if a member needs each element's index along these axes."""
    elements: Mapping[str, Number] = dict(zip(roles, computed.operands, strict=True))
    index = constant(0, "i8")
    if any(member.is_indexed for member in members):
        computed, index = computed.with_index(axes, first_index, last_index)
    return computed, Pass(elements, index, longest, Numbers())
