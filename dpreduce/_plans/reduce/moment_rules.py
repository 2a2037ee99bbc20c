"""The rules of skewness, kurtosis, covariance and correlation."""

import functools

from dpreduce._core.codes import COMPLEX
from dpreduce._core.dtypes import on_device, promoted
from dpreduce._kernels.operators import CORRELATES, EXCESS, FOURTH, UNBIASED
from dpreduce._plans.reduce import terms
from dpreduce._plans.reduce.rules import Given, Rule, Typed, default_float, floating


def real_floats(name: str, operator: str, given: Given) -> Typed:
    """Of one array or two, which must not be complex."""
    if given.element in COMPLEX or given.other in COMPLEX:
        raise TypeError(f"{name} is not defined for complex numbers")
    result = default_float(given)
    if given.other:
        result = on_device(promoted(given.element, given.other), given.fp64)
        result = default_float(given._replace(element=result))
    return floating(operator, given, result)._replace(takes_parameter=True)


def _moments(name: str, variant: int, operator: str, given: Given) -> Typed:
    typed = real_floats(name, operator, given)._replace(variant=variant)
    common = promoted(given.element, given.other) if given.other else given.element
    # The operator subtracts 64-bit integers itself, as a float64 would drop their last digits.
    return typed._replace(value=common) if given.fp64 and common in ("i8", "u8") else typed


def _pairs(name: str, variant: int, operator: str, given: Given) -> Typed:
    return _moments(name, variant, operator, given)._replace(term=terms.pair)


def power_rule(fourth: bool, skips_nan: bool, biased: bool = True, fisher: bool = True) -> Rule:
    return _power_rule(fourth, skips_nan, biased, fisher)


@functools.cache
def _power_rule(fourth: bool, skips_nan: bool, biased: bool, fisher: bool) -> Rule:
    name = "nan" * skips_nan + ("kurtosis" if fourth else "skew")
    variant = FOURTH * fourth | UNBIASED * (not biased) | EXCESS * fisher
    return Rule(name, functools.partial(_moments, name, variant), "powers", skips_nan=skips_nan)


@functools.cache
def pair_rule(correlates: bool, skips_nan: bool) -> Rule:
    name = "nan" * skips_nan + ("correlation" if correlates else "covariance")
    types = functools.partial(_pairs, name, CORRELATES * correlates)
    return Rule(name, types, "pairs", skips_nan=skips_nan)
