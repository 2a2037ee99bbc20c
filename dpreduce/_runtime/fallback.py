"""Moves a call to the host when its device cannot run a kernel."""

from collections.abc import Callable, Mapping

from dpreduce._arrays.base import View
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._core.options import Options
from dpreduce._core.plan import Plan
from dpreduce._core.warnings import warn
from dpreduce._kernels.images import KernelUnavailable
from dpreduce._runtime.program import Site

Outcome = tuple[Plan, list[View] | None]

_warned_devices: set[str] = set()


def on_host(
    run: Callable[[Options, Mapping[str, View], View | None], Outcome],
    options: Options,
    inputs: Mapping[str, View],
    target: View | None,
    cause: KernelUnavailable,
) -> Outcome:
    """Makes the call on host copies, with the result types of the device, and copies it back."""
    source = next(iter(inputs.values()))
    device = Site(source.backend, source.place, options).device()
    as_host = device._replace(
        name=f"the host, as {cause}",
        architecture="cpu",
        named_barriers=False,
        cluster_size=0,
        matrix_unit=None,
    )
    # A plan needs no values.
    copy = _stand_in if options.explain else _copy
    copies = {name: copy(view) for name, view in inputs.items()}
    plan, results = run(options._replace(device=as_host), copies, target and _stand_in(target))
    if not options.explain and device.name not in _warned_devices:
        warn(f"dpreduce is copying arrays from {device.name} to the host, as {cause}")
        _warned_devices.add(device.name)
    return plan, results and [source.kind.from_host(result.array, source) for result in results]


def _stand_in(view: View) -> View:
    return NUMPY.empty(view.shape, view.dtype, view)


def _copy(view: View) -> View:
    """A view may be a broadcast or permuted part of its array, so it is made again in the copy."""
    whole = view.kind.view(view.array)
    copy = NUMPY.view(view.kind.to_host(whole))
    if (view.shape, view.strides) == (whole.shape, whole.strides):
        return copy
    dims = zip(whole.shape, whole.strides, copy.strides, strict=True)
    moved = {(size, stride): there for size, stride, there in dims if stride}
    strides = [moved.get(dim, 0) for dim in zip(view.shape, view.strides, strict=True)]
    return copy.part(0, view.shape, tuple(strides))
