"""Reductions of masked arrays. The kernels read each mask where it lies, beside its data."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from dpreduce._arrays import kind_of
from dpreduce._arrays.base import View
from dpreduce._arrays.conversion import MaskedInput, converted, is_masked_array
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._core.fork import imported
from dpreduce._core.options import current
from dpreduce._functions.call import Call, Extras, run
from dpreduce._plans.reduce import rules
from dpreduce._plans.reduce.fields import field_rule
from dpreduce._runtime.arguments import degrees, mask_view, view_of

Describe = Callable[..., Call]
# Their operators have no neutral value for real numbers, so they take a field of stats.
_BY_FIELD = (rules.ARGMAX, rules.ARGMIN, rules.NANARGMAX, rules.NANARGMIN, rules.PTP)
signature_of = functools.cache(inspect.signature)


def run_masked(
    describe: Describe, args: tuple[Any, ...], kwargs: dict[str, Any], found: MaskedInput
) -> Any:
    bound = signature_of(describe).bind(*args, **kwargs)
    given, out = bound.arguments, bound.arguments.get("out")
    given |= {name: found.array for name, value in given.items() if value is found.given}
    result = run(describe_masked(describe, *bound.args, **bound.kwargs))
    return result if out is None or current.get().explain else out


def describe_masked(describe: Describe, /, *args: Any, **kwargs: Any) -> Call:
    """An element is left out if any array's mask hides its position."""
    imported("numpy.ma")
    bound = signature_of(describe).bind(*args, **kwargs)
    given, name = bound.arguments, describe.__name__
    first, out = next(iter(given)), given.get("out")
    if kind_of(given[first]) is not NUMPY or "operator" in given:
        raise MaskedInput
    if is_masked_array(out):
        given["out"] = np.asarray(out)
    elif out is not None and "arg" not in name:
        raise TypeError("out= must be a masked array too, or the result's mask would be lost")
    if "x2" in given:
        given["order"] = "C"  # data and mask could suggest different ones
    masks = _take_masks(given, first)
    call = describe(*bound.args, **bound.kwargs)

    # The same call on the masks lines each up as its array is.
    hides_where = masks.pop("where", None)
    given |= {"mean": None} if "mean" in given else {}
    given |= masks
    shadow = describe(*bound.args, **bound.kwargs)
    source = view_of(call.array)
    hidden = [view_of(shadow.array), *(shadow.extras or Extras()).others]
    if hides_where is not None and (view := mask_view(hides_where, source)):
        hidden.append(view)

    rule, extras = call.rule, call.extras or Extras()
    if rule in _BY_FIELD and source.dtype.kind != "c":
        rule = field_rule((rule.name,), rule.one_axis)
    masking = _Masking(name, given, extras, out)
    extras = extras._replace(check=masking.check, present=masking.present, hidden=tuple(hidden))
    return call._replace(rule=rule, array=source, extras=extras)


def _take_masks(given: dict[str, Any], first: str) -> dict[str, np.ndarray]:
    """Leaves the data in their places."""
    masks = {}
    for name in first, "x2", "y", "weights", "mean", "where":
        value = given.get(name)
        is_number = name in ("mean", "where") and type(value) in (bool, int, float, complex)
        if value is None or is_number or kind_of(value) is not NUMPY:
            continue
        array = converted(value)
        if name != "where" or is_masked_array(array):
            given[name] = np.asarray(array)
            masks[name] = np.broadcast_to(np.ma.getmask(array), array.shape)
    return masks


class _Masking:
    """Masks the results as numpy.ma does. An index or a count is never masked."""

    def __init__(self, name: str, given: dict[str, Any], extras: Extras, out: Any) -> None:
        self.name, self.extras, self.out = name, extras, out
        self.ddof = degrees(given.get("ddof", 0), given.get("correction"))
        self.fills = given.get("fill_value") is not None
        self.has_weights = given.get("weights") is not None

    def check(self, results: list[View]) -> None:
        self.counts = results.pop(0).array
        if self.has_weights:
            self.counts[results[1].array == 0] = 0
        empty = self.counts == 0
        # The function's own checks must not raise or warn for what is masked.
        for result in (x for x in results if not (self.fills and x.dtype == "i8")):
            result.array[empty] = self.has_weights
        if self.extras.check:
            self.extras.check(results)
        if is_masked_array(self.out):
            self.out.mask = self._lacking(self.name)

    def present(self, results: list[View]) -> Any:
        result = self.extras.present(results) if self.extras.present else NUMPY.present(results[0])
        if hasattr(result, "_fields"):
            return result._make(map(self._masked, result._fields, result))
        if not isinstance(result, tuple):
            return self._masked(self.name, result)
        mean, totals = (self._masked(self.name, part) for part in result)
        return (
            mean,
            totals
            if self.has_weights or self.name == "nanaverage"
            else self.counts.astype(result[1].dtype)[()],
        )

    def _lacking(self, name: str) -> Any:
        spare = max(self.ddof, 0) if name.endswith(("var", "std")) else 0
        return (self.counts <= spare) & _can_be_masked(name)

    def _masked(self, name: str, values: Any) -> Any:
        if not self.counts.shape:
            return np.ma.masked if self._lacking(name) else values
        return np.ma.MaskedArray(values, self._lacking(name)) if _can_be_masked(name) else values


def _can_be_masked(name: str) -> bool:
    return "arg" not in name and name != "count"
