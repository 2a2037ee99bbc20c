"""A reduction as one step of another family's program."""

from collections.abc import Mapping

from dpreduce._arrays.base import View
from dpreduce._core.layout import Description
from dpreduce._core.options import Options
from dpreduce._core.plan import Plan
from dpreduce._plans.reduce.prepare import ReduceRequest
from dpreduce._plans.reduce.rules import SUM
from dpreduce._runtime.engine import prepare
from dpreduce._runtime.program import OUT, Site, Step

# One of the program's arrays by name, the offset of a part of it, and that part.
Part = tuple[str, int, Description]


def reducing(site: Site, request: ReduceRequest, source: Part, target: Part) -> tuple[Step, Plan]:
    program = prepare(request, site, (("a", source[2]),), target[2], False)
    assert program.writes_out

    def step(arrays: Mapping[str, View], scalars: bytes) -> None:
        first, last = (
            arrays[name].part(at, x.shape, x.strides) for name, at, x in (source, target)
        )
        for own in program.steps:
            own({"a": first, OUT: last}, b"")

    return step, program.plan


def copying(site: Site, name: str, source: Description, to: str, target: Description) -> Step:
    """A sum over no axis reads any type, strides and alignment."""
    unforced = site._replace(
        options=Options(threads=site.options.threads, device=site.options.device)
    )
    request = ReduceRequest(SUM, (), dtype=target.dtype)
    return reducing(unforced, request, (name, 0, source), (to, 0, target))[0]
