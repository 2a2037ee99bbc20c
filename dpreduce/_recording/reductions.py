"""Traces reductions. They take the arguments of dpreduce's functions, which are NumPy's."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import dpreduce.linalg  # noqa: F401 (it lists its reductions)
from dpreduce._core.codes import COMPLEX, is_inexact, part_of
from dpreduce._core.dtypes import dtype_of, on_device, promoted
from dpreduce._core.layout import Description, as_axis, broadcasts, reduced_axes
from dpreduce._functions import nan, norms
from dpreduce._functions.masked import signature_of
from dpreduce._functions.public import REDUCTIONS
from dpreduce._functions.stats import checked_names, named_tuple, stats
from dpreduce._graph import graph
from dpreduce._graph.casts import HALVES
from dpreduce._plans.reduce import rules
from dpreduce._plans.reduce.prepare import Initial, ReduceRequest
from dpreduce._recording import short_axes, views
from dpreduce._recording.elementwise import full_like
from dpreduce._recording.elementwise import where as chosen
from dpreduce._recording.errors import Unfused
from dpreduce._recording.operands import array_operand, cast, spread
from dpreduce._recording.scalars import pinned
from dpreduce._recording.trace import Trace
from dpreduce._recording.traced import Traced
from dpreduce._runtime.arguments import as_number, degrees, weighted_axes


def reduced(
    trace: Trace,
    rule: rules.Rule,
    x: Traced,
    axis: Any = None,
    keepdims: Any = False,
    *,
    dtype: Any = None,
    where: Any = True,
    initial: Any = None,
    parameter: float = 0.0,
    mean: Any = None,
) -> Traced:
    if type(initial) is Traced or (initial is not None and as_number(pinned(initial)) is None):
        raise Unfused
    number = None if initial is None else as_number(pinned(initial))
    request = ReduceRequest(
        rule,
        None if axis is None else as_axis(axis),
        True,
        parameter,
        None if dtype is None else trace.first.view.kind.as_dtype(dtype),
        None if number is None else Initial(number, repr(number)),
    )
    operands = {"a": x._node}
    for role, given in ("other", mean), ("mask", None if where is True else where):
        if given is not None:
            other = array_operand(trace, given)
            if not broadcasts(other.shape, x.shape) or (role == "mask" and other._code != "b1"):
                raise Unfused
            operands[role] = spread(trace, other._node, x.shape)
    described = {
        role: Description(dtype_of(x.code), x.shape, (), 0) for role, x in operands.items()
    }
    typed, _, axes = request.checked(described, None, trace.library.fp64)
    if typed.parts_apart:  # a complex sum, whose kernel would read the parts from memory
        operands["a"] = cast(trace, x._node, typed.result)
    kept = tuple(1 if d in axes else size for d, size in enumerate(x.shape))
    node = None
    if len(operands) == 1:
        node = short_axes.written_out(trace, request, x._node, axes, typed.result)
    detail = graph.Reduction(request, tuple(operands), axes)
    node = node or trace.node(graph.REDUCE, typed.result, kept, tuple(operands.values()), detail)
    shape = kept if keepdims else tuple(n for d, n in enumerate(kept) if d not in axes)
    return trace.array(views.reshaped(trace.array(node), shape)._node if shape != kept else node)


def _as_type(trace: Trace, x: Traced, code: str) -> Traced:
    return trace.array(cast(trace, x._node, code))


def _inexact(trace: Trace, code: str) -> str:
    return code if is_inexact(code) else on_device("f8", trace.library.fp64)


def _require(trace: Trace, holds: Traced, error: Callable[[], Exception]) -> None:
    """It is checked when the function has ended, and waits for the device."""

    def check(truth: Any) -> None:
        if not truth:
            raise error()

    trace.checks.append((reduced(trace, rules.ALL, holds), check))


def _usual(rule: rules.Rule, trace: Trace, x: Traced, **given: Any) -> Traced:
    ddof = degrees(pinned(given.pop("ddof", 0)), pinned(given.pop("correction", None)))
    fills = nan.allows_no_index(given.pop("fill_value", None))
    result = reduced(trace, rule, x, parameter=ddof, **given)
    if rule in (rules.NANARGMAX, rules.NANARGMIN) and is_inexact(x._code) and not fills:
        _require(trace, result >= 0, functools.partial(nan.no_index, rule.name))
    return result


def _count_nonzero(trace: Trace, x: Traced, **given: Any) -> Traced:
    return reduced(trace, rules.SUM, _as_type(trace, x, "b1"), **given)


def _count(trace: Trace, x: Traced, **given: Any) -> Traced:
    return _count_nonzero(trace, x == x, **given)


def vector_norm(trace: Trace, x: Traced, ord: Any = 2, **given: Any) -> Traced:
    rule, order, initial = norms.rule_for(pinned(ord))
    code = _inexact(trace, x._code)
    if order == 0:
        return _as_type(trace, _count_nonzero(trace, x, **given), part_of(code))
    x = _as_type(trace, x, code)
    if order == 1:
        return reduced(trace, rules.SUM, abs(x), **given)
    x = abs(x) if code in COMPLEX else x
    return reduced(trace, rule, x, initial=initial, parameter=order, **given)


def _average(
    skips_nan: bool,
    trace: Trace,
    x: Traced,
    axis: Any = None,
    weights: Any = None,
    returned: Any = False,
    keepdims: Any = False,
) -> Any:
    axis = None if axis is None else as_axis(axis)
    axes, code = reduced_axes(axis, x.ndim), _inexact(trace, x._code)
    if weights is None:
        mean = reduced(trace, rules.NANMEAN if skips_nan else rules.MEAN, x, axis, keepdims)
        count = math.prod(x.shape[d] for d in axes)
        total = (
            _count(trace, x, axis=axis, keepdims=keepdims)
            if skips_nan
            else full_like(trace, mean, count)
        )
        return (mean, _as_type(trace, total, code)) if returned else mean
    w = array_operand(trace, weights)
    if (listed := weighted_axes(w.shape, x.shape, axis)) is not None:
        w = views.transpose(trace, w, np.argsort(listed).tolist())
        w = views.reshaped(w, tuple(n if d in listed else 1 for d, n in enumerate(x.shape)))
    code = on_device(promoted(code, w._code), trace.library.fp64)
    wide = "f4" if code in HALVES else code
    x, w = _as_type(trace, x, wide), views.broadcast_to(trace, _as_type(trace, w, wide), x.shape)
    terms = [chosen(trace, x == x, term, 0) if skips_nan else term for term in (x * w, w)]
    weighted, total = (reduced(trace, rules.SUM, term, axis, keepdims) for term in terms)
    if not skips_nan:
        _require(
            trace, total, lambda: ZeroDivisionError("Weights sum to zero, can't be normalized")
        )
    mean = _as_type(trace, weighted / total, code)
    return (mean, _as_type(trace, total, code)) if returned else mean


def _vecdot(trace: Trace, x1: Traced, x2: Any, axis: Any = -1) -> Traced:
    x, y = (views.moveaxis(trace, array_operand(trace, z), axis, -1) for z in (x1, x2))
    if x.shape[-1] != y.shape[-1]:
        raise Unfused
    code = on_device(promoted(x._code, y._code), trace.library.fp64)
    x, y = (_as_type(trace, z, "f4" if code in HALVES else code) for z in (x, y))
    products = (x.conj() if code in COMPLEX else x) * y
    return _as_type(trace, reduced(trace, rules.SUM, products, -1), code)


def _stats(trace: Trace, x: Traced, names: Any, ddof: Any = 0, **given: Any) -> Any:
    if given.pop("where", True) is not True:
        raise Unfused
    asked, fill = (
        checked_names((names,) if isinstance(names, str) else names),
        given.pop("fill_value", None),
    )

    def field(name: str) -> Any:
        own = {"ddof": ddof} if name.endswith(("var", "std")) else {}
        own |= {"fill_value": fill} if name.startswith("nanarg") else {}
        return _BY_NAME[name](trace, x, **given, **own)

    return named_tuple(asked, *map(field, asked))


def _traced(
    function: Callable[..., Any],
    how: Callable[..., Any],
    trace: Trace,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    try:
        first, *others = signature_of(function).bind(*args, **kwargs).arguments.items()
        given = {name: x for name, x in others if x is not None and x is not np._NoValue}
        if "out" in given or (how is _vecdot and set(given) - {"x2", "axis"}):
            raise Unfused
    except TypeError:
        raise Unfused from None
    return how(trace, array_operand(trace, first[1]), **given)


def _ufunc_reduce(
    rule: rules.Rule, trace: Trace, array: Any, axis: Any = 0, *, keepdims: Any = False
) -> Traced:
    return reduced(trace, rule, array_operand(trace, array), axis, keepdims)


_BY_NAME: dict[str, Callable[..., Any]] = {
    **{
        name: functools.partial(_usual, getattr(rules, function.__name__.upper()))
        for name, function in REDUCTIONS.items()
        if hasattr(rules, function.__name__.upper())
    },
    "count": _count,
    "count_nonzero": _count_nonzero,
    "average": functools.partial(_average, False),
    "nanaverage": functools.partial(_average, True),
    "vecdot": _vecdot,
    "linalg.vecdot": _vecdot,
    "linalg.vector_norm": vector_norm,
}
_UFUNCS = {
    "add": rules.SUM,
    "multiply": rules.PROD,
    "maximum": rules.MAX,
    "minimum": rules.MIN,
    "logical_and": rules.ALL,
    "logical_or": rules.ANY,
}
HANDLERS: dict[str, Callable[..., Any]] = {
    **{
        x: functools.partial(_traced, f, _BY_NAME[x])
        for x, f in REDUCTIONS.items()
        if x in _BY_NAME
    },
    **{f"{name}.reduce": functools.partial(_ufunc_reduce, rule) for name, rule in _UFUNCS.items()},
    "stats": functools.partial(_traced, stats, _stats),
}
