"""Records matrix products in all their spellings, each as one contraction of labelled axes."""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from dpreduce._core.codes import COMPLEX, is_float
from dpreduce._core.dtypes import on_device, promoted
from dpreduce._graph.contractions import LEAST_DEPTH, LEAST_WORK, Sizes, numbered
from dpreduce._graph.node import (
    EINSUM,
    KEPT_FORMS,
    Contraction,
    Form,
    Node,
    Shape,
    Step,
    dense_form,
    outermost_first,
    step_of,
)
from dpreduce._plans.gemm.first_use import distrusts_matrix_unit
from dpreduce._plans.gemm.vendor import find_vendor
from dpreduce._recording import subscripts, views
from dpreduce._recording.libraries import Unfused, common_home, order_of_result
from dpreduce._recording.recorded import Recorded
from dpreduce._recording.recorder import Recorder
from dpreduce._recording.table import records

Labels = tuple[Hashable, ...]
# Takes the operands' forms and the call's other arguments. Gives the labels of each operand's axes
# and of the result's, and the order of the result's axes in memory, or None for C's.
Labelling = Callable[..., tuple[Sequence[Labels], Labels, Shape | None]]
# Of integers or complex numbers. Beyond so many multiplications the library's product is quicker.
MOST_OTHER_WORK = 1 << 18
_PATHS = (False, True, "greedy", "optimal")  # values of einsum's `optimize`


def _recorded(recorder: Recorder, labelling: Labelling, operands: Any, *how: Hashable) -> Recorded:
    arrays = list(map(recorder.array, operands))
    step, may_multiply = _step(labelling, tuple([x._form for x in arrays]), how)
    if may_multiply:
        # The vendor's precision is a setting that a program can change at any time.
        like = replace(step.form.home.like, dtype=step.form.dtype)
        distrusts = distrusts_matrix_unit(like, recorder.options)
        means = step.detail._replace(vendor=find_vendor(like), distrusts_matrix_unit=distrusts)
        step = step_of(EINSUM, step.form, means)
    return recorder.new(Node(step, tuple(map(recorder.read, arrays))))


@functools.lru_cache(maxsize=KEPT_FORMS)
def _step(labelling: Labelling, forms: Sequence[Form], how: Sequence[Any]) -> tuple[Step, bool]:
    """With it comes whether it is large enough for a matrix product's kernel."""
    home = common_home(forms)
    code = on_device(functools.reduce(promoted, (x.code for x in forms)), home.fp64)
    if code == "b1" or not all(x.shape for x in forms):
        raise Unfused
    (labels, wanted, order), sizes = labelling(*forms, *how), dict[Hashable, int]()
    for own, form in zip(labels, forms, strict=True):
        for label, size in zip(own, form.shape, strict=True):
            (sizes[label],) = np.broadcast_shapes(sizes.get(label, 1), size)
    contraction, shape = numbered(labels, wanted, sizes)
    work = np.prod([*shape, *contraction.depths], dtype=float)
    if not is_float(code) and work > MOST_OTHER_WORK and _is_wide(forms, contraction, shape, code):
        raise Unfused("no kernel multiplies large matrices of this type")
    result = dense_form(home, code, shape, order, home.module is np and not shape)
    return step_of(EINSUM, result, contraction), is_float(code) and bool(work >= LEAST_WORK)


def _is_wide(forms: Sequence[Form], contraction: Contraction, shape: Shape, code: str) -> bool:
    """Whether it may be far slower as a sum of elementwise products than in the library."""
    if len(forms) != 2:
        return len(forms) > 2
    sizes = Sizes.of(forms, contraction, shape)
    if code in COMPLEX and sizes.depth > 1:  # a short sum of these is not written out
        sizes = sizes._replace(depth=max(sizes.depth, LEAST_DEPTH))
    return sizes.favour_a_product()


def _of_matmul(a: Form, b: Form) -> tuple[Sequence[Labels], Labels, Shape | None]:
    ranks = len(a.shape), len(b.shape)
    if a.shape[-1] != b.shape[max(ranks[1] - 2, 0)]:
        raise Unfused
    for x in (a, b) if a.home.module is np else ():
        strides = [s for n, s in zip(x.shape[:-2], x.strides, strict=False) if n > 1 and s]
        if outermost_first(strides) != tuple(range(len(strides))):
            raise Unfused  # NumPy's result would follow the order of its batch axes
    rows, columns = ["rows"] * (ranks[0] > 1), ["columns"] * (ranks[1] > 1)
    first = *range(2 - ranks[0], 0), *rows, "depth"
    second = *range(2 - ranks[1], 0), "depth", *columns
    return (first, second), (*range(2 - max(ranks), 0), *rows, *columns), None


def _of_tensordot(
    a: Form, b: Form, of_a: Any, of_b: Any
) -> tuple[Sequence[Labels], Labels, Shape | None]:
    labels, sizes = [], []
    for name, form, axes in ("a", a, of_a), ("b", b, of_b):
        rank, summed = len(form.shape), normalize_axis_tuple(axes, len(form.shape))
        labels.append(tuple(summed.index(d) if d in summed else (name, d) for d in range(rank)))
        sizes.append([form.shape[d] for d in summed])
    if sizes[0] != sizes[1]:
        raise Unfused
    wanted = tuple(x for own in labels for x in own if type(x) is tuple)
    return labels, wanted, None


def _of_einsum(*given: Any) -> tuple[Sequence[Labels], Labels, Shape | None]:
    *forms, spelt = given
    labels, wanted = subscripts.labelled(spelt, [x.shape for x in forms])
    every = list(dict.fromkeys([*wanted, *(x for own in labels for x in own)]))
    if len(forms) == 1 and len(every) == len(wanted):
        raise Unfused("it gives a view")
    home = forms[0].home
    if home.module is not np and (stepwise := _order_of_last_step(forms, labels, wanted)):
        return labels, wanted, stepwise
    spread = [_spread(x, own, every) for x, own in zip(forms, labels, strict=True)]
    order = order_of_result(home, np.broadcast_shapes(*(x.shape for x in spread)), spread)
    return labels, wanted, order and tuple(d for d in order if d < len(wanted))


def _order_of_last_step(
    forms: Sequence[Form], labels: Sequence[subscripts.Labels], wanted: subscripts.Labels
) -> Shape | None:
    """dpnp and CuPy return a transposed view of their last step, which joins the first operand to
    all the others. None if that step sums nothing, and so is elementwise."""
    first, *others = (
        [label for label, size in zip(own, x.shape, strict=True) if size > 1]
        for x, own in zip(forms, labels, strict=True)
    )
    rest = {label for own in others for label in own}
    if not others:
        steps = first
    elif rest.intersection(first) - set(wanted):
        steps = sorted(rest.union(first), key=lambda x: (x not in rest, x not in first, x))
    else:
        return None
    return tuple(wanted.index(x) for x in dict.fromkeys([*steps, *wanted]) if x in wanted)


def _spread(form: Form, labels: Labels, every: Sequence[Hashable]) -> Form:
    sizes, strides = dict.fromkeys(every, 1), dict.fromkeys(every, 0)
    for label, size, stride in zip(labels, form.shape, form.strides, strict=True):
        sizes[label], strides[label] = size, strides[label] + stride
    return form.viewed(tuple(sizes.values()), tuple(strides.values()))


@records("matmul", "linalg.matmul")
def matmul(recorder: Recorder, a: Any, b: Any, /, out: None = None) -> Recorded:
    if out is not None:
        raise Unfused
    return _recorded(recorder, _of_matmul, (a, b))


@records("dot", ".dot")
def dot(recorder: Recorder, a: Any, b: Any, /, out: None = None) -> Recorded:
    if out is not None:
        raise Unfused
    y = recorder.array(b)
    return _recorded(recorder, _of_tensordot, (a, y), -1, max(y.ndim - 2, 0))


@records("inner")
def inner(recorder: Recorder, a: Any, b: Any, /) -> Recorded:
    return _recorded(recorder, _of_tensordot, (a, b), -1, -1)


@records("vdot")
def vdot(recorder: Recorder, a: Any, b: Any, /) -> Recorded:
    x, y = recorder.array(a), recorder.array(b)
    if x.shape != y.shape:
        x, y = views.ravel(recorder, x), views.ravel(recorder, y)
    axes, x = tuple(range(x.ndim)), x.conj() if x._form.code in COMPLEX else x
    return _recorded(recorder, _of_tensordot, (x, y), axes, axes)


@records("tensordot", "linalg.tensordot")
def tensordot(recorder: Recorder, a: Any, b: Any, /, axes: Any = 2) -> Recorded:
    if type(axes) is int and axes >= 0:
        axes = [*range(-axes, 0)], [*range(axes)]
    lists = [tuple(x) if type(x) in (tuple, list) else (x,) for x in axes]
    if type(axes) not in (tuple, list) or any(type(d) is not int for x in lists for d in x):
        raise Unfused
    found = _recorded(recorder, _of_tensordot, (a, b), *lists)
    return views.view(found, found._form) if found._form.is_scalar else found  # NumPy's is an array


@records("einsum")
def einsum(recorder: Recorder, /, *given: Any, optimize: Any = False) -> Recorded:
    """The order of the steps is always the graph's own choice."""
    if type(optimize) not in (bool, str) or optimize not in _PATHS:
        raise Unfused
    operands, spelt = subscripts.taken_apart(given)
    return _recorded(recorder, _of_einsum, operands, spelt)
