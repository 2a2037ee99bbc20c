"""A call of `gemm` or `cooperative_reduce` that has an activation or an Operator. It
becomes a graph, as the same work in a fused function would."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple
from typing import cast as as_type

from dpreduce._core.codes import COMPLEX
from dpreduce._core.dtypes import code_of, dtype_of, name_of
from dpreduce._core.layout import (
    Description,
    broadcast_strides,
    contiguous_strides,
    reduced_axes,
    require_out_shape,
)
from dpreduce._core.plan import GemmPlan, Plan
from dpreduce._graph.node import (
    NUMBER,
    PRODUCT,
    REDUCE,
    Contraction,
    Form,
    Graph,
    Home,
    Node,
    Reduction,
    Shape,
    cast,
    dense_form,
    form_of,
    step_of,
)
from dpreduce._graph.plan import FusedPlan
from dpreduce._graph.prepare import program_for
from dpreduce._graph.values import Read
from dpreduce._plans.gemm.checks import Arguments, check, full_shape
from dpreduce._plans.gemm.planner.task import DEPTH, GemmTask
from dpreduce._plans.gemm.planner.vendor import Vendor
from dpreduce._plans.reduce import rules
from dpreduce._plans.reduce.prepare import ReduceRequest
from dpreduce._runtime.program import OUT, Program, Site

ALPHA, BETA, FIRST_WORD = range(3)  # of the call's scalars. The activation's numbers come last
TARGET = "target"  # what the graph calls out=
_NOWHERE = as_type(Home, None)  # only a recorder asks where a form lies
_RULES = {
    x.name: x
    for x in (
        *(rules.SUM, rules.PROD, rules.MEAN, rules.MAX, rules.MIN),
        *(rules.ARGMAX, rules.ARGMIN, rules.LOGSUMEXP),
    )
}


class EpilogueRequest(NamedTuple):
    """With an operator, its arguments name the sum, which takes the same axes."""

    arguments: Arguments
    # The activation, as in a Formula. Its one field is the value that it is given.
    steps: tuple[tuple[str, str, Any, tuple[int, ...]], ...]
    outputs: tuple[int, ...]
    operator: rules.Rule | None
    vendor: Vendor | None
    distrusts_matrix_unit: bool
    shows_product: bool = False  # its plan is the product's, and not that of every kernel

    def prepare(
        self, site: Site, inputs: Mapping[str, Description], out: Description | None, overlaps: bool
    ) -> Program:
        checked = inputs if self.operator or not out else {**inputs, OUT: out}
        task, shape, *_ = check(self.arguments, checked, overlaps)
        value, narrow = task.value, code_of(task.a.dtype, "")
        inputs = {name: x._replace(misalignment=x.misalignment % 16) for name, x in inputs.items()}
        parts = self._activated(self._affine(inputs, value))
        if self.operator:
            results = self._reduced(self.operator, parts, shape, site)
        else:
            results = self._by_names(parts[0], value, shape, site)
        wanted = code_of(out.dtype, "unsupported out= of type") if out else narrow
        results = [
            _as(x, wanted) if x.step.form.code == value and wanted in (value, narrow) else x
            for x in results
        ]
        target = None
        if out:
            _require_fitting(out, results[0].step.form)
        if out and not overlaps:
            inputs[TARGET] = out._replace(misalignment=out.misalignment % 16)
            strides = broadcast_strides(out.shape, out.strides, len(out.shape))
            target = Read(TARGET, results[0].step.form.code, 0, strides)
        program = program_for(Graph(results), site, inputs, target)[0]
        if self.shows_product:
            program = program._replace(plan=_product_plan(program, task, site))
        written = program.results[0].name if program.results else TARGET
        if not out or overlaps or not (written == TARGET or _is_like_new(out)):
            return program
        launches = (x.moved({written: (OUT, 0)}) for x in program.launches)
        return program._replace(launches=tuple(launches), results=())

    def _affine(self, inputs: Mapping[str, Description], value: str) -> Node:
        """`alpha * a @ b + beta * c + bias`, in the type that is computed in."""
        arguments, (shape, depth) = self.arguments, full_shape(self.arguments, inputs)
        form = dense_form(_NOWHERE, value, shape)

        def applied(operation: str, *operands: Node) -> Node:
            return Node(step_of(operation, form, (value, None)), operands)

        depth *= arguments.reads_operands
        if arguments.combiner:
            found = _combined(arguments, inputs["tiles"], depth, form)
        else:
            found = self._product(inputs["a"], inputs["b"], depth, form)
        if arguments.scaled:
            found = applied("multiply", found, _number(ALPHA, value))
        if arguments.reads_c:
            term = applied("multiply", _input("c", inputs["c"]), _number(BETA, value))
            found = applied("add", found, term)
        return applied("add", found, _input("bias", inputs["bias"])) if "bias" in inputs else found

    def _product(self, a: Description, b: Description, depth: int, form: Form) -> Node:
        rank = len(form.shape)
        of_a, of_b = (tuple(range(rank - len(x.shape), rank - 2)) for x in (a, b))
        labels = (*of_a, rank - 2, rank), (*of_b, rank, rank - 1)
        split_k = self.arguments.split_k if depth else None
        contraction = Contraction(
            labels, (depth,), self.vendor, self.distrusts_matrix_unit, split_k, is_asked_for=True
        )
        factors = (
            _input("a", a._replace(shape=(*a.shape[:-1], depth))),
            _input("b", b._replace(shape=(*b.shape[:-2], depth, b.shape[-1]))),
        )
        return Node(step_of(PRODUCT, form, contraction), factors)

    def _activated(self, given: Node) -> list[Node]:
        nodes, shape = [given], given.step.form.shape
        for operation, code, detail, operands in self.steps:
            if operation == NUMBER:
                nodes.append(_number(FIRST_WORD + detail, code))
            else:
                step = step_of(operation, dense_form(_NOWHERE, code, shape), detail)
                nodes.append(Node(step, tuple(nodes[k] for k in operands)))
        return [_as(nodes[k], nodes[k].step.form.code, shape) for k in self.outputs]

    def _by_names(self, activated: Node, value: str, shape: Shape, site: Site) -> list[Node]:
        if activated.step.form.code in COMPLEX:
            raise TypeError("the activation gives complex numbers, which only an Operator reduces")
        source = _as(activated, value)
        found = (self._reduced(_RULES[x], [source], shape, site) for x in self.arguments.reducers)
        return [x for (x,) in found] or [source]

    def _reduced(
        self, rule: rules.Rule, parts: Sequence[Node], shape: Shape, site: Site
    ) -> list[Node]:
        full, axis = parts[0].step.form.shape, self.arguments.axis
        axes = reduced_axes(axis, len(full))
        request = ReduceRequest(rule, axis if rule.one_axis else tuple(sorted(axes)), True)
        roles = tuple(f"other{k}" if k else "a" for k in range(len(parts)))
        described = {
            role: Description(x.step.form.dtype, full, x.step.form.strides, 0)
            for role, x in zip(roles, parts, strict=True)
        }
        codes = request.checked(described, None, site.device().fp64)[0].results
        forms = (dense_form(_NOWHERE, code, shape) for code in codes)
        return [
            Node(step_of(REDUCE, form, Reduction(request, roles, axes, k)), tuple(parts))
            for k, form in enumerate(forms)
        ]


def _product_plan(program: Program, task: GemmTask, site: Site) -> GemmPlan:
    """That of the kernel that does most of the work, with the sizes of the whole call."""
    plans = as_type(FusedPlan, program.plan).kernels
    found = next((x for x in plans if isinstance(x, GemmPlan)), None)
    if not found:
        first = plans[0] if plans else _idle(site)
        shared = {x.name: getattr(first, x.name) for x in fields(Plan)}
        found = GemmPlan(**shared, depth=task.sizes[DEPTH], vendor=None, panels=1)
    scratch_bytes = sum(x.nbytes for x in program.scratch)
    return replace(found, results=task.results, length=task.length, scratch_bytes=scratch_bytes)


def _combined(arguments: Arguments, tiles: Description, count: int, form: Form) -> Node:
    assert arguments.combiner
    rule = _RULES[arguments.combiner if arguments.reads_operands else "sum"]
    source = _as(_input("tiles", tiles._replace(shape=(count, *tiles.shape[1:]))), form.code)
    reduction = Reduction(ReduceRequest(rule, (0,), True), ("a",), frozenset([0]))
    return Node(step_of(REDUCE, form, reduction), (source,))


def _idle(site: Site) -> Plan:
    work = "none", "item", "none", "parallel", 0, 0, 1, 0, 1, 0
    return Plan(site.backend, site.device().name, *work, "the result has no elements")


def _input(name: str, x: Description) -> Node:
    return Node(form_of(_NOWHERE, x.dtype, x.shape, x.strides, False, False).input, (), name)


def _number(word: int, code: str) -> Node:
    return Node(step_of(NUMBER, dense_form(_NOWHERE, code, ()), None), (), word)


def _as(node: Node, code: str, shape: Shape | None = None) -> Node:
    form = dense_form(_NOWHERE, code, node.step.form.shape if shape is None else shape)
    return node if form is node.step.form else cast(node, form)


def _require_fitting(out: Description, result: Form) -> None:
    require_out_shape(out, result.shape)
    if code_of(out.dtype, "") != result.code:
        raise TypeError(f"out= must be {name_of(dtype_of(result.code))}, not {name_of(out.dtype)}")


def _is_like_new(out: Description) -> bool:
    """Whether the kernels can write it as they would an array of their own."""
    dense = zip(
        out.shape, out.strides, contiguous_strides(out.shape, out.dtype.itemsize), strict=True
    )
    is_dense = all(size == 1 or own == wanted for size, own, wanted in dense)
    return is_dense and out.dtype.isnative and not out.misalignment % 16
