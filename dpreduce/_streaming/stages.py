"""What a family of functions hands over, to be run on data that comes in chunks."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Stages(NamedTuple):
    """A public function keeps its own as `_stages`. States are a tuple that can be pickled."""

    # Takes the public function's arguments, and gives a call for the others.
    describe: Callable[..., Any]
    # Likewise, for arrays that may be masked. Its states are of another kind.
    describe_masked: Callable[..., Any]
    # Takes a call, and a maker of the same call on the host. None asks for a copy on the host.
    collect: Callable[[Any, Callable[[], Any]], tuple[Any, ...] | None]
    # Takes earlier and later states, the index of the later ones' first element, and any operator.
    merge: Callable[[Any, Any, int, Any], tuple[Any, ...]]
    # These take a call on stand-ins for all the data, and its states. The first raises for others.
    check: Callable[[Any, Any], None]
    finish: Callable[[Any, Any], Any]
