"""What a function's code refers to, with that of the functions inside it."""

import dis
import functools
from collections import Counter
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD")


class Uses(NamedTuple):
    globals: frozenset[str]
    attributes: frozenset[str]  # with the strings that getattr could be given
    loads: Counter[str]
    flowing: frozenset[str]  # loaded for more than to update them, as `count += 1` does
    sets_globals: bool


def _all_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _all_code(constant)


@functools.lru_cache(maxsize=1024)
def uses_of(code: CodeType) -> Uses:
    steps = [step for own in _all_code(code) for step in dis.get_instructions(own)]
    flowing, pending = set[str](), list[str]()
    for step in steps:
        if step.opname in _LOADS:
            pending.append(step.argval)
        elif step.opname.startswith(("STORE_", "POP_", "RETURN_", "YIELD_", "JUMP", "FOR_")):
            if step.opname not in ("POP_TOP", "STORE_SUBSCR"):
                is_update = step.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
                flowing.update(x for x in pending if not is_update or x != step.argval)
            pending = []
    names = [step.argval for step in steps if isinstance(step.argval, str)]
    return Uses(
        frozenset(step.argval for step in steps if step.opname == "LOAD_GLOBAL"),
        frozenset(names),
        Counter(step.argval for step in steps if step.opname in _LOADS),
        frozenset(flowing),
        any(step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL") for step in steps),
    )
