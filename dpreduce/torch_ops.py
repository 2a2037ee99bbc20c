"""Registers dpreduce's functions as PyTorch operators, in the namespace `torch.ops.dpreduce`.

Tracing imports this by itself. Import it before you load a traced or exported program.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from importlib import import_module
from typing import Any

import numpy as np
import torch

from dpreduce._arrays.conversion import unmasked
from dpreduce._arrays.torch_arrays import (
    TORCH,
    as_torch_type,
    detached,
    refuse_gradients,
    unless_inexact,
)
from dpreduce._core.errors import LostGradient
from dpreduce._core.layout import reduced_axes
from dpreduce._functions.normalisations import NORMALISATIONS, refuse_shape
from dpreduce._functions.product_arguments import checked_reducers
from dpreduce._functions.products import cooperative_reduce, gemm, is_written
from dpreduce._functions.public import REDUCTIONS
from dpreduce._functions.stats import checked_names, stats, tuple_class
from dpreduce._runtime.arguments import core_axes
from dpreduce._runtime.tracing import has_traced, is_only_transformed

__all__: list[str] = []

_OTHERS: tuple[Any, ...] = (*NORMALISATIONS, stats, gemm, cooperative_reduce)
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    function.__name__: function for function in (*REDUCTIONS.values(), *_OTHERS)
} | {"vecdot": REDUCTIONS["vecdot"]}
# With a list in reduce=, a product has several results, and so is another operator.
_LISTED = {f"{function.__name__}_listed": function for function in (gemm, cooperative_reduce)}
_FUNCTIONS |= _LISTED
_ROWS = tuple(function.__name__ for function in NORMALISATIONS)
_SEVERAL = ("stats", "average", "nanaverage", *_LISTED)
# The schema's type of each parameter. `out` becomes the type that it would have.
_TYPES = {
    name: kind
    for kind, names in {
        "Tensor": "a b x y x1 x2 tiles",
        "Tensor?": "where weights mean weight bias c",
        "int[]?": "axis axes",
        "int?": "split_k fill_value",
        "bool?": "keepdims returned subok fisher",
        "Scalar?": "initial ddof correction ord eps alpha beta",
        "ScalarType?": "dtype out",
        "str?": "names activation reduce op casting order signature nan_policy",
    }.items()
    for name in names.split()
}
_POWERS = ("skew", "kurtosis", "nanskew", "nankurtosis")  # whose axis is 0, and bias a boolean
_PRODUCTS = ("gemm", "cooperative_reduce")
_TOP_K = ("k", "mode")  # gemm's, whose reduce="top_k" has no operator
_PARAMETERS = {
    name: tuple(x for x in inspect.signature(function).parameters if x not in _TOP_K)
    for name, function in _FUNCTIONS.items()
}
_library = torch.library.Library("dpreduce", "DEF")
# What the operator `_unwrapped` does with its tensors. No trace may hold that operator.
_work: ContextVar[Callable[[list[Any]], list[Any]]] = ContextVar("dpreduce_work")


def _type_of(name: str, key: str) -> str:
    return "bool?" if key == "bias" and name in _POWERS else _TYPES[key]


def _private(module: str, name: str) -> Any:
    """A function of PyTorch's that has no public counterpart."""
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise RuntimeError(
            f"PyTorch {torch.__version__} lacks {module}.{name}, so it cannot trace or transform "
            "dpreduce's functions. Call them outside the traced function, or upgrade dpreduce"
        ) from error


def _call(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """What the public function does while it is traced. torch.compile reads this."""
    parameters = _PARAMETERS[name]
    has_no_operator = name in _PRODUCTS and (
        kwargs.get("k") is not None or is_written(kwargs.get("activation"), kwargs.get("reduce"))
    )
    if has_no_operator or (not torch.compiler.is_compiling() and is_only_transformed()):
        return _outside_the_graph(_FUNCTIONS[name], args, kwargs)
    given = dict(zip(parameters, args, strict=False)) | kwargs
    if len(given) < len(args) + len(kwargs) or any(key not in parameters for key in given):
        raise TypeError(f"{name} takes {', '.join(parameters)}, and each only once")
    first, out = given[parameters[0]], given.get("out")
    if "weight" in given:
        refuse_shape(given["weight"], tuple(first.shape), given.get("axis", -1))
    encoded = {key: _encoded(name, key, value, first) for key, value in given.items()}
    listed = isinstance(given.get("reduce"), list | tuple)
    result = getattr(torch.ops.dpreduce, name + "_listed" * listed)(**encoded)
    if name == "stats" or listed:
        names = encoded["reduce" if listed else "names"]
        return getattr(_StatsClasses, _publish_stats_class(names, listed))(*result)
    if name in _SEVERAL:
        return tuple(result) if given.get("returned") else result[0]
    if out is None:
        return result
    if tuple(out.shape) != tuple(result.shape) and not torch.jit.is_tracing():
        raise ValueError("out= does not have the result's shape")
    return out.copy_(result)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _outside_the_graph(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    if has_traced(args, kwargs):
        if is_only_transformed():
            return _beneath_transforms(function, args, kwargs)
        name = function.__name__
        if name in _PRODUCTS:
            name += " with reduce='top_k'" if kwargs.get("k") else " with a function or an Operator"
        raise RuntimeError(
            f"{name} has no PyTorch operator, so a trace would miss its work. Call it "
            "outside the traced function, or use torch.compile"
        )
    return function(*args, **kwargs)


def _beneath_transforms(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """torch.func wraps tensors, and hides their memory from all but operators. So the function runs
    within an operator, which gets the tensors inside and has its results wrapped."""
    call, results = inspect.signature(function).bind(*args, **kwargs), []
    if (out := call.arguments.get("out")) is not None:
        call.arguments["out"] = torch.empty_like(out)  # the transforms would not see a write
    names = [name for name, x in call.arguments.items() if isinstance(x, torch.Tensor)]

    def work(tensors: list[Any]) -> list[Any]:
        call.arguments.update(zip(names, tensors, strict=True))
        results.append(result := function(*call.args, **call.kwargs))
        parts = result if isinstance(result, tuple) else [result]
        return [x.clone() for x in parts if isinstance(x, torch.Tensor)]

    context = copy_context()
    context.run(_work.set, work)
    wrapped = context.run(torch.ops.dpreduce._unwrapped, [call.arguments[name] for name in names])
    if not wrapped:  # it is a plan
        return results[0]
    if isinstance(results[0], tuple):
        return getattr(results[0], "_make", tuple)(wrapped)
    return wrapped[0] if out is None else out.copy_(wrapped[0])


def _encoded(name: str, key: str, value: Any, first: Any) -> Any:
    kind = _type_of(name, key)
    if value is None and key == "axis" and name in (*_ROWS, *_POWERS):
        return list(range(first.ndim))
    if value is None or (key == "where" and value is True):
        return None
    if key == "out":
        return value.dtype
    if isinstance(value, torch.Tensor):
        if not kind.startswith("Tensor"):
            raise TypeError(f"while a call is traced, {key}= must be a number and not a tensor")
        return value
    if kind.startswith("Tensor"):
        # As in an ordinary call, Python's numbers may take the input's type.
        weak = name in _PRODUCTS or (key == "mean" and type(value) in (int, float))
        dtype = first.dtype if weak and first.is_floating_point() else None
        data = np.asarray(value) if torch.compiler.is_dynamo_compiling() else unmasked(value)
        return torch.as_tensor(data, device=first.device).to(
            torch.bool if key == "where" else dtype
        )
    if kind == "int[]?":
        listed = value if isinstance(value, list | tuple) else [value]
        return [int(x[0] if isinstance(x, tuple) else x) for x in listed if x != ()]
    if key == "dtype":
        return _torch_type(value)
    if key in ("names", "reduce"):
        return value if isinstance(value, str) else " ".join(value)
    return bool(value) if kind == "bool?" else value


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _torch_type(dtype: Any) -> Any:
    return as_torch_type(TORCH.as_dtype(dtype))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _publish_stats_class(names: str, of_product: bool) -> str:
    """torch.compile cannot take a class as a constant, but it can read one as an attribute."""
    checked = tuple((checked_reducers if of_product else checked_names)(names.split()))
    setattr(_StatsClasses, attribute := "_and_".join(checked), tuple_class(checked))
    return attribute


class _StatsClasses:
    """It has an attribute for each class of result that a traced `stats` has had."""


def _decoded(name: str, args: Sequence[Any]) -> dict[str, Any]:
    """PyTorch leaves out the last arguments if they are the schema's defaults."""
    given: dict[str, Any] = {
        "axis": [-1] if name in _ROWS else [0] if name in _POWERS else None
    } | dict(zip(_PARAMETERS[name], args, strict=False))
    axis = given.pop("axis")
    given = {key: value for key, value in given.items() if value is not None}
    given["axis"] = axis if axis is None else axis[0] if len(axis) == 1 else tuple(axis)
    key = "reduce" if name in _LISTED else "names"
    return given | ({key: given[key].split()} if key in given else {})


def _shape(name: str, given: dict[str, Any]) -> tuple[Any, ...]:
    """Sizes may be symbols."""
    shapes = [tuple(given[key].shape) for key in _PARAMETERS[name] if _TYPES[key] == "Tensor"]
    shape = shapes[0]
    if name == "vecdot":
        cores = zip(shapes, core_axes(given.get("axes"), given["axis"]), strict=True)
        return tuple(torch.broadcast_shapes(*(x[:d] + x[d:][1:] for x, d in cores)))
    if "y" in given:
        shape = tuple(torch.broadcast_shapes(*shapes))
    elif _FUNCTIONS[name] is gemm:
        shape = (*torch.broadcast_shapes(shape[:-2], shapes[1][:-2]), shape[-2], shapes[1][-1])
    elif _FUNCTIONS[name] is cooperative_reduce:
        shape = shape[1:]
    if name in _ROWS or ("reduce" in _PARAMETERS[name] and "reduce" not in given):
        return shape
    axes, keepdims = reduced_axes(given["axis"], len(shape)), given.get("keepdims")
    return tuple(1 if d in axes else n for d, n in enumerate(shape) if keepdims or d not in axes)


def _results(name: str, given: dict[str, Any]) -> list[Any]:
    arrays = [given[key] for key in _PARAMETERS[name] if _TYPES[key] == "Tensor"]
    keywords = {key: value for key, value in given.items() if _TYPES[key] != "Tensor"}
    if "out" in given:
        keywords["out"] = arrays[0].new_empty(_shape(name, given), dtype=given["out"])
    # A view is no tensor, so the function does not come back here.
    result = _FUNCTIONS[name](TORCH.view(arrays[0]), *arrays[1:], **keywords)
    return list(result) if isinstance(result, tuple) else [result]


def _run(name: str, *args: Any) -> Any:
    results = _results(name, _decoded(name, args))
    # An operator's results may not share memory, and their strides must be the predicted ones.
    return [x.clone() for x in results] if name in _SEVERAL else results[0].contiguous()


def _predict(name: str, *args: Any) -> Any:
    """The types are those of the same call on single elements."""
    given, first = _decoded(name, args), args[0]
    with _private("torch.utils._python_dispatch", "_disable_current_modes")():
        small = {
            key: torch.ones((1,) * x.ndim, dtype=x.dtype, device="cpu")
            if isinstance(x, torch.Tensor)
            else x
            for key, x in given.items()
            if key != "split_k"
        }
        types = [result.dtype for result in _results(name, small)]
    if first.is_xpu and not torch.xpu.get_device_properties(first.device).has_fp64:
        types = [
            {torch.float64: torch.float32, torch.complex128: torch.complex64}.get(x, x)
            for x in types
        ]
    results = [first.new_empty(_shape(name, given), dtype=dtype) for dtype in types]
    return results if name in _SEVERAL else results[0]


def _without_gradients(name: str, *args: Any) -> Any:
    operator, is_list = getattr(torch.ops.dpreduce, name), isinstance(args[0], list)
    try:
        for value in args[0] if is_list else args:
            if isinstance(value, torch.Tensor):
                refuse_gradients(value)
    except LostGradient as refusal:
        plain = [list(map(detached, args[0]))] if is_list else map(detached, args)
        return unless_inexact(operator(*plain), refusal)
    with _private("torch._C", "_AutoDispatchBelowAutograd")():
        return operator(*args)


def _field(name: str, key: str) -> str:
    if key == "axis" and name in (*_ROWS, *_POWERS):
        return f"int[] axis=[{0 if name in _POWERS else -1}]"
    return f"Tensor {key}" if _TYPES[key] == "Tensor" else f"{_type_of(name, key)} {key}=None"


def _register(name: str) -> None:
    fields = [_field(name, key) for key in _PARAMETERS[name]]
    _library.define(
        f"{name}({', '.join(fields)}) -> Tensor{'[]' * (name in _SEVERAL)}",
        tags=torch.Tag.pt2_compliant_tag,
    )
    _library.impl(name, functools.partial(_run, name), "CompositeExplicitAutograd")
    _library.impl(name, functools.partial(_without_gradients, name), "Autograd")
    torch.library.register_fake(
        f"dpreduce::{name}", functools.partial(_predict, name), lib=_library
    )


for _name in _FUNCTIONS:
    _register(_name)
_library.define("_unwrapped(Tensor[] tensors) -> Tensor[]")
_library.impl("_unwrapped", lambda tensors: _work.get()(tensors), "CompositeExplicitAutograd")
_library.impl("_unwrapped", functools.partial(_without_gradients, "_unwrapped"), "Autograd")
