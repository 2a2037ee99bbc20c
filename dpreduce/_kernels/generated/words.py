"""A kernel moves a generated operator's numbers as unsigned words, whatever their types."""

from collections.abc import Iterable, Iterator

from dpreduce._core.codes import is_float, size_of
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import BOOL, Expression

GPU_WORD = "u4"


def word_count(codes: Iterable[str]) -> int:
    """On a GPU."""
    return sum(1 + (size_of(code) > size_of(GPU_WORD)) for code in codes)


def as_words(values: Iterable[Expression], word: str) -> tuple[Expression, ...]:
    """A number that is wider than the word takes two, the low one first."""
    found = []
    for x in values:
        bits = x if x.code == BOOL else ex.bits(x)
        found.append(ex.cast(bits, word))
        found += [ex.cast(bits >> 32, word)] if size_of(x.code) > size_of(word) else []
    return tuple(found)


def from_words(words: Iterable[Expression], codes: Iterable[str]) -> tuple[Expression, ...]:
    remaining = iter(words)
    return tuple(_joined(remaining, code) for code in codes)


def _joined(words: Iterator[Expression], code: str) -> Expression:
    low, unsigned = next(words), f"u{size_of(code)}"
    bits = ex.cast(low, unsigned)
    if size_of(code) > size_of(low.code):
        bits |= ex.cast(next(words), unsigned) << 32
    return ex.reinterpret(bits, code) if is_float(code) else ex.cast(bits, code)
