"""Reroutes dpnp's reductions to dpreduce. Its array methods call those functions by name."""

import functools
import numbers
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from dpreduce._algorithms.reduce.functions.nan import nanmax, nanmin, warn_of_all_nan
from dpreduce._algorithms.reduce.functions.norms import vector_norm
from dpreduce._algorithms.reduce.public import REDUCTIONS
from dpreduce._runtime.arguments import view_of

_lock = threading.Lock()
_originals: dict[tuple[Any, str], Callable[..., Any]] = {}  # empty unless dpnp is patched
_open_blocks = 0
_undo_with_last_block = False


class _Patch(AbstractContextManager[None]):
    """Blocks may nest or overlap in threads; the last to end undoes what the first did."""

    def __init__(self, applied: bool) -> None:
        self._applied = applied

    def __enter__(self) -> None:
        global _open_blocks, _undo_with_last_block
        with _lock:
            _undo_with_last_block |= _apply() or self._applied
            self._applied = False
            _open_blocks += 1

    def __exit__(self, *exception: object) -> None:
        global _open_blocks
        with _lock:
            _open_blocks -= 1
            if _undo_with_last_block and not _open_blocks:
                _undo()


def patch_dpnp() -> AbstractContextManager[None]:
    """Makes dpnp's reductions, and its arrays' methods, run dpreduce's, in every thread.

    It lasts until `unpatch_dpnp()`, or as a `with` block until the block ends. A name that was
    imported earlier, with `from dpnp import sum`, keeps dpnp's function.
    """
    with _lock:
        return _Patch(_apply())


def unpatch_dpnp() -> None:
    """Gives dpnp its own functions back. It does nothing if they are in place."""
    with _lock:
        _undo()


def _apply() -> bool:
    """False if it was applied already."""
    if _originals:
        return False
    try:
        import dpnp
    except ImportError as error:
        raise ImportError('patching needs dpnp: `pip install "dpreduce[sycl]"`') from error
    for path, ours in REDUCTIONS.items():
        package, _, name = path.rpartition(".")
        module = getattr(dpnp, package) if package else dpnp
        if not hasattr(module, name):
            continue
        theirs = _originals[module, name] = getattr(module, name)
        patched = functools.wraps(theirs)(_as_dpnps(dpnp, ours))
        patched.__module__ = module.__name__  # where pickle will find it
        setattr(module, name, patched)
    _originals[dpnp.linalg, "norm"] = dpnp.linalg.norm
    dpnp.linalg.norm = _with_our_norms(dpnp, dpnp.linalg.norm)
    return True


def _with_our_norms(dpnp: Any, theirs: Callable[..., Any]) -> Callable[..., Any]:
    """For vectors, and Frobenius' for matrices. dpnp keeps the other norms, and the errors."""
    ours = _as_dpnps(dpnp, vector_norm)

    @functools.wraps(theirs)
    def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
        dpnp.check_supported_arrays_type(x)
        count = x.ndim if axis is None else len(axis) if isinstance(axis, tuple) else 1
        if axis is None or isinstance(axis, tuple | numbers.Integral):
            if (ord is None and (axis is None or count == 1)) or (
                count == 2 and ord in (None, "fro", "f")
            ):
                return ours(x, axis=axis, keepdims=keepdims)
            if count == 1 and isinstance(ord, int | float) and ord == ord:
                return ours(x, axis=axis, keepdims=keepdims, ord=ord)
        return theirs(x, ord, axis, keepdims)

    norm.__module__ = dpnp.linalg.__name__
    return norm


def _undo() -> None:
    global _undo_with_last_block
    _undo_with_last_block = False
    while _originals:
        (module, name), theirs = _originals.popitem()
        setattr(module, name, theirs)


def _as_dpnps(dpnp: Any, ours: Callable[..., Any]) -> Callable[..., Any]:
    """dpnp's functions take only its own arrays, and always give a dpnp array."""

    def wrapped(result: Any) -> Any:
        if isinstance(result, tuple):
            return tuple(map(wrapped, result))
        if isinstance(result, dpnp.ndarray):
            return result
        return dpnp.ndarray._create_from_usm_ndarray(result)

    def patched(*args: Any, **kwargs: Any) -> Any:
        dpnp.check_supported_arrays_type(*(args[:1] or ([kwargs["a"]] if "a" in kwargs else [])))
        result = wrapped(ours(*args, **kwargs))
        if ours in (nanmax, nanmin):
            warn_of_all_nan(view_of(result))
        return result

    patched.dpreduce_function = ours  # type: ignore[attr-defined]
    return patched
