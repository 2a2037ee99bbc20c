"""Moves a call to the host when its device cannot run a kernel."""

import warnings

import numpy as np

from dpreduce._arrays.base import View
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._backends import KernelUnavailable, load_backend
from dpreduce._options import Options

_warned_devices: set[str] = set()


def host_options(options: Options, source: View, cause: KernelUnavailable) -> Options:
    """Plans for the host, but with the result types of the source's device."""
    device = options.device or load_backend(source.backend).describe(source.place, options)
    as_host = device._replace(name=f"the host, as {cause}", family="cpu", named_barriers=False)
    return options._replace(device=as_host)


def host_stand_in(view: View) -> View:
    return NUMPY.view(np.empty(view.shape, view.dtype))


def host_copy(view: View, options: Options) -> View:
    """A plan needs no values, so `explain` gets a stand-in."""
    return host_stand_in(view) if options.explain else NUMPY.view(view.kind.to_host(view))


def bring_back(result: View, source: View, cause: KernelUnavailable) -> View:
    """Copies a result to the source's device. The warning points at the user's call."""
    name = load_backend(source.backend).describe(source.place, Options()).name
    if name not in _warned_devices:
        message = f"dpreduce is copying arrays from {name} to the host, as {cause}"
        warnings.warn(message, RuntimeWarning, stacklevel=4)
        _warned_devices.add(name)
    return source.kind.from_host(result.array, source)
