"""Reads einsum's subscripts. It declines bad ones, so that the library raises its own error."""

import functools
import re
from collections import Counter
from collections.abc import Sequence
from string import ascii_letters
from typing import Any, NamedTuple

from dpreduce._graph.node import Shape
from dpreduce._recording.libraries import Unfused

_LETTERS = sorted(ascii_letters)  # the number of a label is its place here, as in NumPy
Spelling = tuple[Any, ...]  # the numbers of labels, and perhaps one `...`
Labels = tuple[int, ...]  # the axes that `...` stands for count down to -1


class Subscripts(NamedTuple):
    inputs: tuple[Spelling, ...]
    output: Spelling | None


def taken_apart(given: Sequence[Any]) -> tuple[Sequence[Any], Subscripts]:
    """The operands, and the subscripts."""
    if type(given[0]) is str:
        return given[1:], _of_text(given[0])
    pairs = len(given) // 2
    lists = tuple(map(_checked, (*given[1::2], *given[2 * pairs :])))
    return given[: 2 * pairs : 2], Subscripts(lists[:pairs], lists[-1] if len(given) % 2 else None)


@functools.lru_cache(maxsize=256)
def _of_text(text: str) -> Subscripts:
    inputs, arrow, output = text.partition("->")
    return Subscripts(tuple(map(_read, inputs.split(","))), _read(output) if arrow else None)


def _read(text: str) -> Spelling:
    words = re.findall(r"\.\.\.|[^ ]", text)
    return _checked([... if word == "..." else _LETTERS.index(word) for word in words])


def _checked(spelling: Any) -> Spelling:
    if type(spelling) not in (list, tuple):
        raise Unfused
    labels = [x for x in spelling if x is not ...]
    are_known = all(type(x) is int and 0 <= x < len(_LETTERS) for x in labels)
    if not are_known or len(spelling) > len(labels) + 1:
        raise Unfused
    return tuple(spelling)


def labelled(subscripts: Subscripts, shapes: Sequence[Shape]) -> tuple[list[Labels], Labels]:
    """The labels of each operand's axes, and those of the result's."""
    inputs, output = subscripts
    found = [_expanded(x, len(shape) - len(x) + 1) for x, shape in zip(inputs, shapes, strict=True)]
    for labels, shape in zip(found, shapes, strict=True):
        if len(set(zip(labels, shape, strict=True))) > len(set(labels)):
            raise Unfused  # a diagonal's axes differ in size
    counts = Counter(label for labels in found for label in labels)
    unnamed = sum(label < 0 for label in counts)
    if output is None:
        output = ..., *sorted(x for x, count in counts.items() if x >= 0 and count == 1)
    wanted = _expanded(output, unnamed)
    if len(counts.keys() & wanted) < len(wanted) or (unnamed and ... not in output):
        raise Unfused
    return found, wanted


def _expanded(spelling: Spelling, unnamed: int) -> Labels:
    return tuple(x for word in spelling for x in (range(-unnamed, 0) if word is ... else [word]))
