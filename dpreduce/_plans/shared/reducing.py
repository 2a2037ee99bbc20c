"""A reduction as one launch of another family's program."""

from dpreduce._core.layout import Description
from dpreduce._core.options import Options
from dpreduce._core.plan import Plan
from dpreduce._plans.reduce.prepare import ReduceRequest
from dpreduce._plans.reduce.rules import SUM
from dpreduce._runtime.program import OUT, Launch, Site

# One of the program's arrays by name, the offset of a part of it, and that part.
Part = tuple[str, int, Description]


def reducing(
    site: Site, request: ReduceRequest, source: Part, target: Part
) -> tuple[list[Launch], Plan]:
    """There is no launch if the target is empty."""
    program = request.prepare(site, {"a": source[2]}, target[2], False)
    assert not program.results
    return [x.moved({"a": source[:2], OUT: target[:2]}) for x in program.launches], program.plan


def copying(
    site: Site, name: str, source: Description, to: str, target: Description
) -> list[Launch]:
    """A sum over no axis reads any type, strides and alignment."""
    unforced = site._replace(
        options=Options(threads=site.options.threads, device=site.options.device)
    )
    request = ReduceRequest(SUM, (), dtype=target.dtype)
    return reducing(unforced, request, (name, 0, source), (to, 0, target))[0]
