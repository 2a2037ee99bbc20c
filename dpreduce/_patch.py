"""Patches dpnp: its operations are deferred, and its reductions are rerouted to dpreduce's. Its
array methods call those functions by name."""

import functools
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

from dpreduce._composites import allclose, array_equal, trace, trapezoid
from dpreduce._core.errors import LeftToDpnp
from dpreduce._core.fork import imported
from dpreduce._core.help import documented
from dpreduce._core.warnings import warn
from dpreduce._covariance import corrcoef, cov
from dpreduce._functions.cumulative import CUMULATIVE
from dpreduce._functions.histograms import bincount, histogram
from dpreduce._functions.joint_histograms import histogram2d, histogramdd
from dpreduce._functions.masked import signature_of
from dpreduce._functions.nan import nanmax, nanmin, warn_of_all_nan
from dpreduce._functions.public import REDUCTIONS
from dpreduce._functions.quantiles import median, nanmedian
from dpreduce._runtime import tracing
from dpreduce._runtime.arguments import view_of
from dpreduce.linalg import matrix_norm, norm

# The arguments that dpnp checks, where that is more than the first.
_ARRAYS: dict[Callable[..., Any], str] = {
    allclose: "a b rtol atol",
    array_equal: "a1 a2",
    bincount: "x weights",
    corrcoef: "x y",
    cov: "m y fweights aweights",
    histogram: "a weights",
    histogram2d: "x y weights",
    histogramdd: "sample weights",
    trapezoid: "y x",
}
_lock = threading.Lock()
_originals: dict[tuple[Any, str], Callable[..., Any]] = {}  # empty unless dpnp is patched
_open_blocks = 0
_undo_with_last_block = _has_warned = False
_DEFERRAL = "dpreduce._recording.deferral"


class _Patch(AbstractContextManager[None]):
    """Blocks may nest or overlap in threads; the last to end undoes what the first did."""

    def __init__(self, defer: bool) -> None:
        self._defer, self._was_deferring = defer, bool(tracing.open_recorder)
        self._applied = _apply(defer)
        self._is_inner = not self._applied

    def __enter__(self) -> None:
        global _open_blocks, _undo_with_last_block
        with _lock:
            _undo_with_last_block |= _apply(self._defer) or self._applied
            self._applied = False
            _open_blocks += 1

    def __exit__(self, *exception: object) -> None:
        global _open_blocks
        with _lock:
            _open_blocks -= 1
            if _undo_with_last_block and not _open_blocks:
                _undo()
            elif _originals and self._was_deferring != self._defer and self._is_inner:
                _set_deferral(self._was_deferring)


@documented(
    "context manager: The patch is undone when the last of its blocks ends.",
    {"defer": "bool: With False, only the reductions are patched. That is for debugging."},
)
def patch_dpnp(*, defer: bool = True) -> AbstractContextManager[None]:
    """Makes unchanged dpnp code run in fused kernels, in every thread.

    Operations on dpnp's arrays are recorded, as in `fuse`, and run together when something needs
    their memory. The arrays stay dpnp's own. dpnp's reductions, and its arrays' methods, become
    dpreduce's.

    It lasts until `unpatch_dpnp()`, or as a `with` block until the block ends.

    Examples
    --------
    >>> import dpnp
    >>> x = dpnp.arange(5)
    >>> with dr.patch_dpnp():
    ...     total = x.sum(where=x > 2)
    >>> int(total)
    7
    """
    with _lock:
        return _Patch(defer)


@documented(None)
def unpatch_dpnp() -> None:
    """Runs the pending work, and gives dpnp its own functions back if it is patched.

    Examples
    --------
    >>> import dpnp
    >>> own = dpnp.sum
    >>> _ = dr.patch_dpnp()
    >>> dr.unpatch_dpnp()
    >>> dpnp.sum is own
    True
    """
    with _lock:
        _undo()


def _apply(defer: bool) -> bool:
    """False if it was applied already."""
    try:
        import dpnp
    except ImportError as error:
        raise ImportError('patching needs dpnp: `pip install "dpreduce[sycl]"`') from error
    if is_new := not _originals:
        _reroute(dpnp)
    _set_deferral(defer and _can_defer(dpnp))
    return is_new


def _can_defer(dpnp: Any) -> bool:
    global _has_warned
    with suppress(AttributeError, KeyError, TypeError):  # dpnp or dpctl lacks what the hooks use
        has_one_slot = dpnp.ndarray.__slots__ == ("_array_obj",)
        if has_one_slot and imported("dpreduce._core.dpctl_api").OWNER_GETTER:
            imported(_DEFERRAL)
            return True
    if not _has_warned:
        _has_warned = True
        warn(
            f"dpreduce patches only the reductions of dpnp {dpnp.__version__}, since its arrays "
            "are not built as dpreduce expects. A newer dpreduce may know them"
        )
    return False


def _set_deferral(on: bool) -> None:
    if on != bool(tracing.open_recorder):
        imported(_DEFERRAL).start() if on else imported(_DEFERRAL).stop()


def _reroute(dpnp: Any) -> None:
    for path, ours in rerouted().items():
        package, _, name = path.rpartition(".")
        module = getattr(dpnp, package) if package else dpnp
        if not hasattr(module, name):
            continue
        theirs = _originals[module, name] = getattr(module, name)
        patched = functools.wraps(theirs)(_as_dpnps(dpnp, ours, theirs))
        patched.__module__ = module.__name__  # where pickle will find it
        setattr(module, name, patched)


def rerouted() -> dict[str, Callable[..., Any]]:
    """By their paths in dpnp."""
    functions: tuple[Any, ...] = (*_ARRAYS, *CUMULATIVE, median, nanmedian, trace)
    norms: dict[str, Callable[..., Any]] = {"linalg.norm": norm, "linalg.matrix_norm": matrix_norm}
    return REDUCTIONS | {x.__name__: x for x in functions} | norms


def _undo() -> None:
    global _undo_with_last_block
    _undo_with_last_block = False
    while _originals:
        (module, name), theirs = _originals.popitem()
        setattr(module, name, theirs)
    _set_deferral(False)


def _as_dpnps(
    dpnp: Any, ours: Callable[..., Any], theirs: Callable[..., Any]
) -> Callable[..., Any]:
    """dpnp's functions take only its own arrays, and always give a dpnp array."""

    def wrapped(result: Any) -> Any:
        if isinstance(result, tuple | list):
            return (list if isinstance(result, list) else tuple)(map(wrapped, result))
        if isinstance(result, dpnp.ndarray):
            return result
        return dpnp.ndarray._create_from_usm_ndarray(result)

    def patched(*args: Any, **kwargs: Any) -> Any:
        if names := _ARRAYS.get(ours):
            given = signature_of(ours).bind(*args, **kwargs).arguments
            arrays = [given[name] for name in names.split() if given.get(name) is not None]
            dpnp.check_supported_arrays_type(*arrays, scalar_type=ours in (allclose, array_equal))
        else:
            dpnp.check_supported_arrays_type(
                *(args[:1] or [kwargs[x] for x in "ax" if x in kwargs])
            )
        try:
            result = wrapped(ours(*args, **kwargs))
        except LeftToDpnp:
            return theirs(*args, **kwargs)
        if ours in (nanmax, nanmin, nanmedian):
            warn_of_all_nan(view_of(result))
        return result

    patched.dpreduce_function = ours  # type: ignore[attr-defined]
    return patched
