"""Records matrix products in all their spellings, each as a contraction of labelled axes."""

import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from dpreduce._core.codes import COMPLEX, is_float
from dpreduce._core.dtypes import on_device, promoted
from dpreduce._graph.contractions import LEAST_WORK, Sizes
from dpreduce._graph.node import (
    PRODUCT,
    Contraction,
    Node,
    Shape,
    cast,
    dense_form,
    is_contiguous,
    outermost_first,
    step_of,
)
from dpreduce._kernels.casts import HALVES
from dpreduce._plans.gemm.first_use import distrusts_matrix_unit
from dpreduce._plans.gemm.vendor import find_vendor
from dpreduce._recording import subscripts, views
from dpreduce._recording.libraries import Unfused, common_home, order_of_result
from dpreduce._recording.recorded import Recorded
from dpreduce._recording.recorder import Recorder
from dpreduce._recording.table import records

Labels = tuple[Hashable, ...]
LEAST_HOST_WORK = 1 << 14  # as a launch costs the host next to nothing
_PATHS = (False, True, "greedy", "optimal")  # values of einsum's `optimize`


class Factor(NamedTuple):
    array: Recorded
    labels: Labels  # one for each axis

    @property
    def sizes(self) -> dict[Hashable, int]:
        return dict(zip(self.labels, self.array.shape, strict=True))

    def spread(self, labels: Labels) -> Recorded:
        """A view with an axis for each of these labels. A label that it has twice is a diagonal."""
        form, strides = self.array._form, dict.fromkeys(labels, 0)
        for label, stride in zip(self.labels, form.strides, strict=True):
            strides[label] += stride
        shape = tuple(self.sizes.get(label, 1) for label in labels)
        if labels == self.labels:
            return self.array
        return views.view(self.array, form.viewed(shape, tuple(strides.values())))


def as_type(x: Recorded, code: str) -> Recorded:
    return x if code == x._form.code else x._recorder.copy(x, code)


def _sizes_of(factors: Sequence[Factor]) -> dict[Hashable, int]:
    """It raises unless the axes of each label broadcast together."""
    found: dict[Hashable, int] = {}
    for label, size in (pair for x in factors for pair in x.sizes.items()):
        known = found.get(label, 1)
        if 1 not in (size, known) and size != known:
            raise Unfused
        found[label] = known if size == 1 else size
    return found


def _product(x: Factor, y: Factor, wanted: Labels) -> Recorded:
    """By the matrix product's kernels. The factors have one float type."""
    recorder, home = x.array._recorder, common_home([x.array._form, y.array._form])
    like = replace(home.like, dtype=x.array._form.dtype.newbyteorder("="))
    contraction, shape = _contraction(x, y, wanted)
    contraction = contraction._replace(
        vendor=find_vendor(like),
        distrusts_matrix_unit=distrusts_matrix_unit(like, recorder.options),
    )
    step = step_of(PRODUCT, dense_form(home, x.array._form.code, shape), contraction)
    return recorder.new(Node(step, (recorder.read(x.array), recorder.read(y.array))))


def _contraction(x: Factor, y: Factor, wanted: Labels) -> tuple[Contraction, Shape]:
    sizes = _sizes_of([x, y])
    every = list(dict.fromkeys([*wanted, *sizes]))
    first, second = (tuple(map(every.index, own.labels)) for own in (x, y))
    shape = tuple(sizes[label] for label in every)
    return Contraction((first, second), shape[len(wanted) :]), shape[: len(wanted)]


def _summed(factors: Sequence[Factor], wanted: Labels) -> Factor:
    """Of one or two factors, as elementwise work and a reduction, which halves do in float32."""
    labels = tuple(dict.fromkeys([*wanted, *_sizes_of(factors)]))
    largest = max(factors, key=lambda x: x.array.size)
    # The axes keep the order that they have in the largest factor.
    labels = *largest.labels, *(x for x in labels if x not in largest.labels)
    code = "f4" if largest.array._form.code in HALVES else largest.array._form.code
    first, *others = (as_type(x.spread(labels), code) for x in factors)
    terms = first * others[0] if others else first
    axes = tuple(d for d, label in enumerate(labels) if label not in wanted)
    total = as_type(terms.sum(axes), code) if axes else terms
    return Factor(total, tuple(x for x in labels if x in wanted))


def _of_pair(x: Factor, y: Factor, wanted: Labels) -> Factor:
    contraction, shape = _contraction(x, y, wanted)
    form, sizes = x.array._form, Sizes.of([x.array.shape, y.array.shape], contraction, shape)
    if not sizes.favour_a_product(LEAST_HOST_WORK if form.home.module is np else LEAST_WORK):
        return _summed([x, y], wanted)
    if not is_float(form.code):
        raise Unfused("no kernel multiplies large matrices of this type")
    return Factor(_product(x, y, wanted), wanted)


def contracted(factors: Sequence[Factor], wanted: Labels, order: Shape | None = None) -> Recorded:
    """The sum of the factors' product over the labels that are not wanted. The result's axes lie
    in this `order`, or else in C's."""
    forms, sizes = [x.array._form for x in factors], _sizes_of(factors)
    home, code = common_home(forms), forms[0].code
    for form in forms[1:]:
        code = promoted(code, form.code)
    code = on_device(code, home.fp64)
    if code == "b1" or not all(x.shape for x in forms):
        raise Unfused

    def needed(own: Sequence[Factor]) -> Labels:
        others = {label for x in left if not any(x is y for y in own) for label in x.labels}
        labels = dict.fromkeys([*wanted, *(label for x in own for label in x.labels)])
        held = {label for x in own for label in x.labels}
        return tuple(x for x in labels if x in held and (x in wanted or x in others))

    left = list(factors)
    is_one_step = len(left) == 2 and all(len(needed([x])) == len(x.sizes) for x in left)
    working = "f4" if code in HALVES and not is_one_step else code
    for k, x in enumerate(left):
        unique = tuple(x.sizes)
        left[k] = own = Factor(as_type(x.spread(unique), working), unique)
        if len(kept := needed([own])) < len(unique):
            left[k] = _summed([own], kept)
    while len(left) > 1:
        pairs = itertools.combinations(left, 2)
        pair = min(pairs, key=lambda own: math.prod(sizes[x] for x in needed(own)))
        left = [*(x for x in left if not any(x is y for y in pair)), _of_pair(*pair, needed(pair))]
    return _as_new_array(left[0].spread(wanted), code, order)


def _as_new_array(x: Recorded, code: str, order: Shape | None) -> Recorded:
    own = x._form
    form = dense_form(own.home, code, own.shape, order, own.home.module is np and not own.shape)
    if x._buffer.form is form is own:
        return x
    return x._recorder.new(cast(x._recorder.read(x), form))


def _numbered(x: Recorded, name: str, shared: Sequence[int]) -> Factor:
    """The shared axes are labelled by their places in that list."""
    labels = (shared.index(d) if d in shared else (name, d) for d in range(x.ndim))
    return Factor(x, tuple(labels))


def _over(a: Recorded, b: Recorded, of_a: Sequence[int], of_b: Sequence[int]) -> Recorded:
    """Summed along these pairs of axes."""
    if [a.shape[d] for d in of_a] != [b.shape[d] for d in of_b]:
        raise Unfused
    x, y = _numbered(a, "a", of_a), _numbered(b, "b", of_b)
    wanted = tuple(label for label in (*x.labels, *y.labels) if type(label) is tuple)
    return contracted([x, y], wanted, _order_of_matrices(a, b) if len(wanted) == 2 else None)


def _order_of_matrices(a: Recorded, b: Recorded) -> Shape | None:
    """dpnp keeps the product of two transposed matrices transposed."""
    forms = a._form, b._form
    is_transposed = all(len(x.shape) == 2 and is_contiguous(x, "F") for x in forms)
    return (1, 0) if a._home.is_dpnp and is_transposed else None


@records("matmul", "linalg.matmul")
def matmul(recorder: Recorder, a: Any, b: Any, /, out: None = None) -> Recorded:
    x, y = recorder.array(a), recorder.array(b)
    if out is not None or not (x.ndim and y.ndim) or x.shape[-1] != y.shape[max(y.ndim - 2, 0)]:
        raise Unfused
    first = Factor(x, (*range(2 - x.ndim, 0), *["rows"] * (x.ndim > 1), "depth"))
    second = Factor(y, (*range(2 - y.ndim, 0), "depth", *["columns"] * (y.ndim > 1)))
    sides = [label for label in ("rows", "columns") if label in first.labels + second.labels]
    wanted = *range(2 - max(x.ndim, y.ndim), 0), *sides
    if len(wanted) - len(sides) > 1 and not all(_has_batches_in_order(z) for z in (x, y)):
        raise Unfused  # NumPy's result would follow their order
    return contracted([first, second], wanted, _order_of_matrices(x, y))


def _has_batches_in_order(x: Recorded) -> bool:
    strides = [s for n, s in zip(x.shape[:-2], x._form.strides, strict=False) if n > 1 and s]
    return x._home.module is not np or outermost_first(strides) == tuple(range(len(strides)))


@records("dot", ".dot")
def dot(recorder: Recorder, a: Any, b: Any, /, out: None = None) -> Recorded:
    x, y = recorder.array(a), recorder.array(b)
    if out is not None:
        raise Unfused
    return _over(x, y, [x.ndim - 1], [max(y.ndim - 2, 0)])


@records("inner")
def inner(recorder: Recorder, a: Any, b: Any, /) -> Recorded:
    x, y = recorder.array(a), recorder.array(b)
    return _over(x, y, [x.ndim - 1], [y.ndim - 1])


@records("vdot")
def vdot(recorder: Recorder, a: Any, b: Any, /) -> Recorded:
    x, y = recorder.array(a), recorder.array(b)
    if x.shape != y.shape:
        x, y = views.ravel(recorder, x), views.ravel(recorder, y)
    axes = range(x.ndim)
    return _over(x.conj() if x._form.code in COMPLEX else x, y, axes, axes)


@records("tensordot", "linalg.tensordot")
def tensordot(recorder: Recorder, a: Any, b: Any, /, axes: Any = 2) -> Recorded:
    x, y = recorder.array(a), recorder.array(b)
    if type(axes) is int and axes >= 0:
        axes = range(-axes, 0), range(axes)
    elif type(axes) not in (tuple, list):
        raise Unfused
    of_x, of_y = (normalize_axis_tuple(own, z.ndim) for own, z in zip(axes, (x, y), strict=True))
    found = _over(x, y, of_x, of_y)
    return views.view(found, found._form) if found._form.is_scalar else found  # NumPy's is an array


@records("einsum")
def einsum(recorder: Recorder, /, *given: Any, optimize: Any = False) -> Recorded:
    """The order of the steps is always its own choice."""
    if type(optimize) not in (bool, str) or optimize not in _PATHS:
        raise Unfused
    operands, spelt, output = subscripts.taken_apart(given)
    arrays = list(map(recorder.array, operands))
    labels, wanted = subscripts.labelled(spelt, output, [x.shape for x in arrays])
    factors = list(map(Factor, arrays, labels))
    every = tuple(dict.fromkeys([*wanted, *_sizes_of(factors)]))
    if len(factors) == 1 and every == wanted:
        raise Unfused("it gives a view")
    order, home = None, arrays[0]._home
    if home.module is np:
        forms = [x.spread(every)._form for x in factors]
        order = order_of_result(home, np.broadcast_shapes(*(x.shape for x in forms)), forms)
    elif all(is_contiguous(x._form, "F") and not is_contiguous(x._form, "C") for x in arrays):
        order = tuple(reversed(range(len(every))))
    return contracted(factors, wanted, order and tuple(d for d in order if d < len(wanted)))
