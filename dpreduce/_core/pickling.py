"""Keeps private paths out of pickles, so that moving code breaks no stored one."""

from typing import Any, TypeVar

T = TypeVar("T")


def lives_in(module: str, definition: T) -> T:
    """Makes pickles name a function or class by the public module that offers it."""
    definition.__module__ = module
    return definition


def result_type(definition: T) -> T:
    """Marks a class of results, which `dpreduce.results` must then offer."""
    return lives_in("dpreduce.results", definition)


def as_plain_tuples(value: Any) -> Any:
    """Named tuples, at any depth, become plain ones, which are equal to them and name no class."""
    return tuple(map(as_plain_tuples, value)) if isinstance(value, tuple) else value
