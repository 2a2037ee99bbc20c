"""A kind of array for which the engine records a request, in place of running it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dpreduce._arrays.base import Kind, Operand, View
from dpreduce._core.dtypes import code_of
from dpreduce._core.layout import Description, require_out_shape
from dpreduce._graph.node import REDUCE, SCAN, Form, Node, Reduction, Step, dense_form, step_of
from dpreduce._plans.reduce.prepare import ReduceRequest
from dpreduce._plans.scan.prepare import ScanRequest
from dpreduce._plans.shared.computed import guide_of
from dpreduce._recording import creation, views, writes
from dpreduce._recording.libraries import Unfused, common_home, order_of_copy, order_of_result
from dpreduce._recording.recorded import Recorded


class RecordingKind(Kind):
    """A view of this kind holds a Recorded, and has its offset in place of an address."""

    library, records = "recorded", True

    def __init__(self, as_library: bool) -> None:
        self.as_library = as_library  # whether results lie in the order that the library gives them

    def view(self, array: Any) -> View:
        x = array.array if type(array) is Operand else array
        form = x._form
        place = form.home.like.place, form.home.module
        return View(self, x, "recorded", place, x._offset, form.dtype, form.shape, form.strides)

    def view_out(self, out: Any, source: View) -> View:
        if type(out) is not Operand:
            raise Unfused
        return self.view(out)

    def array_in(self, view: View) -> Recorded:
        whole: Recorded = view.array
        form = whole._form
        if (view.shape, view.strides, view.address) == (form.shape, form.strides, whole._offset):
            return whole
        return Recorded(
            whole._recorder, whole._buffer, form.viewed(view.shape, view.strides), view.address
        )

    def empty(self, shape: tuple[int, ...], dtype: np.dtype, like: View) -> View:
        form = dense_form(like.array._form.home, code_of(dtype, ""), shape)
        return self.view(creation.filled(like.array._recorder, form, creation.UNSET))

    def to_host(self, view: View) -> np.ndarray:
        x = self.array_in(view)
        kind = x._form.home.like.kind
        return kind.to_host(kind.view(x._recorder.looked_at(x)))

    def from_host(self, array: np.ndarray, like: View) -> View:
        beside = like.array._form.home.like
        copy = beside.kind.from_host(array.copy(), beside)
        return self.view(like.array._recorder.adopt(copy.array, copy))

    def assign(self, target: View, source: View) -> None:
        writes.assign(target.array._recorder, self.array_in(target), self.array_in(source))

    def item(self, view: View) -> Any:
        return self.to_host(view).item()

    def _needs_memory(self, *args: Any, **kwargs: Any) -> Any:
        raise Unfused

    allocator = carve = strided = _needs_memory

    def transposed(self, view: View, axes: tuple[int, ...]) -> View:
        return self.view(self.array_in(view.permuted(axes)))

    def present(self, result: View) -> Any:
        x = self.array_in(result)
        if x._form.shape or x._form.home.module is not np or x._form.is_scalar:
            return x
        return x[()]

    def record(self, request: Any, inputs: Mapping[str, View], target: View | None) -> list[View]:
        """The results of a request, as arrays that are pending."""
        arrays = list(map(self.array_in, inputs.values()))
        recorder, forms = arrays[0]._recorder, [x._form for x in arrays]
        if type(request) is ScanRequest and request.axis is None:
            flat = {
                role: self.view(views.ravel(recorder, x))
                for role, x in zip(inputs, arrays, strict=True)
            }
            return self.record(request._replace(axis=0), flat, target)
        described = {role: view.described(1) for role, view in inputs.items()}
        if type(request) is ScanRequest:
            steps = _scan_steps(request, described, forms, self.as_library)
        else:
            steps = _reduction_steps(request, described, forms, target, self.as_library)
        if target:
            require_out_shape(target.described(), steps[0].form.shape)
        return [self.view(recorder.new(Node(x, tuple(map(recorder.read, arrays))))) for x in steps]


def _scan_steps(
    request: ScanRequest,
    described: Mapping[str, Description],
    forms: Sequence[Form],
    as_library: bool,
) -> list[Step]:
    """A step for each of the request's results."""
    home, arrays = common_home(forms), list(described.values())
    source, (typed, _) = forms[arrays.index(guide_of(arrays))], request.types(described, home.fp64)
    if request.leads:
        raise Unfused
    order = order_of_result(home, source.shape, [source]) if as_library else order_of_copy(source)
    results = (dense_form(home, code, source.shape, order) for code in typed.results)
    return [step_of(SCAN, x, (request, tuple(described), k)) for k, x in enumerate(results)]


def _reduction_steps(
    request: ReduceRequest,
    described: Mapping[str, Description],
    forms: Sequence[Form],
    target: View | None,
    as_library: bool,
) -> list[Step]:
    """A step for each of the request's results."""
    home, shape = common_home(forms), forms[0].shape
    typed, _, axes = request.checked(described, None, home.fp64)
    if target and request.checked(described, target.described(), home.fp64)[0] != typed:
        raise Unfused  # the type of out= decides how it computes
    shown = [d for d in range(len(shape)) if request.keepdims or d not in axes]
    sizes = tuple(1 if d in axes else shape[d] for d in shown)
    order = order_of_result(home, shape, forms) if as_library and home.module is np else None
    order = order and tuple(shown.index(d) for d in order if d in shown)
    # Equal work has equal requests, however its axes were spelt.
    own = request._replace(
        axis=request.axis if request.rule.one_axis else tuple(sorted(axes)), keepdims=True
    )
    results = (
        dense_form(home, x, sizes, order, home.module is np and not sizes) for x in typed.results
    )
    return [
        step_of(REDUCE, x, Reduction(own, tuple(described), axes, k)) for k, x in enumerate(results)
    ]


AS_THE_LIBRARY, AS_OURS = RecordingKind(as_library=True), RecordingKind(as_library=False)
