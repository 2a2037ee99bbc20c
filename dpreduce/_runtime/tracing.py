"""While PyTorch or `fuse` records a program, it has to see each call of a public function."""

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, ParamSpec

from dpreduce._core.errors import LostGradient
from dpreduce._core.fork import imported

P = ParamSpec("P")
# Gives the module of PyTorch's operators. They cover every family, so the package's top sets this.
load_operators: Any = None
# Gives the module that records an activation, which lies above `gemm`. The top sets this too.
load_activations: Any = None
recordings: set[Any] = set()  # the calls of fused functions that are under way, and the patch
# While dpnp is patched, this opens a recorder for a thread that has none.
open_recorder: Callable[[], Any] | None = None
# Records a call, or gives NotImplemented. The recorder sets this.
divert: Any = None
# Whether a program is in the middle of calling the array library. The arrays that it passes are up
# to date, and a recorder that ran its pending work for them would run that very program again.
calls_library = ContextVar("dpreduce_calls_library", default=False)


def is_traced(array: Any) -> bool:
    """torch.compile reads this function too."""
    torch: Any = sys.modules.get("torch")
    if not isinstance(array, getattr(torch, "Tensor", ())):
        return False
    if getattr(torch.compiler, "is_compiling", bool)():
        return True
    has_modes, is_jit_tracing, is_pre_dispatch, is_transformed = _other_tracers()
    return bool(has_modes() or is_jit_tracing() or is_pre_dispatch() or is_transformed())


def has_traced(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """The input may be a tuple of arrays."""
    several = args[0] if args and type(args[0]) is tuple else ()
    return any(map(is_traced, (*args, *several, *kwargs.values())))


def is_only_transformed() -> bool:
    """Whether torch.func's grad, functionalize or the like is at work, and nothing that records."""
    *recorders, is_transformed = _other_tracers()
    return is_transformed() and not any(is_active() for is_active in recorders)


@functools.cache
def _other_tracers() -> tuple[Callable[[], Any], ...]:
    """PyTorch's private functions are the quickest, and looking them up takes longer than asking
    them. Public ones serve if any is missing."""
    core = sys.modules["torch"]._C
    try:
        included, key = core._dispatch_tls_is_dispatch_key_included, core.DispatchKey.PreDispatch
        recorders = core._len_torch_dispatch_stack, core._is_tracing
        return *recorders, functools.partial(included, key), core._are_functorch_transforms_active
    except AttributeError:
        return _tensors().is_recording, bool, bool, _tensors().is_transformed


def _tensors() -> Any:
    return imported("dpreduce._arrays.torch_arrays")


def without_gradients(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], error: LostGradient
) -> Any:
    """Makes a refused call again on detached tensors, and refuses it only for inexact results."""
    detached, unless_inexact = _tensors().detached, _tensors().unless_inexact
    unless_inexact(inspect.signature(function).bind(*args, **kwargs).arguments.get("out"), error)
    result = function(*map(detached, args), **{key: detached(x) for key, x in kwargs.items()})
    return unless_inexact(result, error)


def as_operator(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return load_operators()._call(name, args, kwargs)


def traceable(function: Callable[P, Any]) -> Callable[P, Any]:
    name, first = function.__name__, inspect.unwrap(function).__code__.co_varnames[0]

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> Any:
        if recordings and (result := divert(checked, args, kwargs)) is not NotImplemented:
            return result
        if is_traced(args[0] if args else kwargs.get(first)):
            return as_operator(name, args, kwargs)
        try:
            return function(*args, **kwargs)
        except LostGradient as refusal:
            return without_gradients(function, args, kwargs, refusal)

    return checked


def untraceable(function: Callable[P, Any]) -> Callable[P, Any]:
    """For a function that has no operator. torch.compile runs it between two graphs."""

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> Any:
        if recordings and (result := divert(checked, args, kwargs)) is not NotImplemented:
            return result
        if "torch" in sys.modules and has_traced(args, kwargs):
            return load_operators()._outside_the_graph(checked, args, kwargs)
        try:
            return function(*args, **kwargs)
        except LostGradient as refusal:
            return without_gradients(function, args, kwargs, refusal)

    return checked
