"""Labels and weights are small, and go to where the data lie."""

from typing import Any

from dpreduce._arrays import is_lazy
from dpreduce._runtime.arguments import companion, view_of


def on_host(array: Any) -> Any:
    view = view_of(array.compute() if is_lazy(array) else array)
    return view.kind.to_host(view)


def beside(array: Any, data: Any) -> Any:
    if is_lazy(data):
        return array
    view = companion("the weights", array.compute() if is_lazy(array) else array, view_of(data))
    return view.kind.present(view)
