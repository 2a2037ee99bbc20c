"""Arrays inside tuples, lists and dicts."""

from collections.abc import Callable, Iterator
from typing import Any


def is_container(value: Any) -> bool:
    kind = type(value)
    return kind in (tuple, list, dict) or (issubclass(kind, tuple) and hasattr(kind, "_make"))


def leaves(tree: Any) -> Iterator[Any]:
    if not is_container(tree):
        yield tree
        return
    for branch in tree.values() if type(tree) is dict else tree:
        yield from leaves(branch)


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    if not is_container(tree):
        return function(tree)
    if type(tree) is dict:
        return {key: mapped(function, branch) for key, branch in tree.items()}
    return getattr(tree, "_make", type(tree))([mapped(function, branch) for branch in tree])
