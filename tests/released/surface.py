"""What users' programs and files rely on, in a form that can be saved and compared.

`python surface.py FOLDER` saves it for the installed dpreduce.
"""

import argparse
import dataclasses
import inspect
import json
import pickle
import sys
from pathlib import Path
from unittest import mock

import numpy as np

import dpreduce as dr
from dpreduce._cli.main import main
from dpreduce._core.devices import Device
from dpreduce._core.options import override

RNG = np.random.default_rng(0)
REAL = RNG.standard_normal((60, 3)) * 9
MASK = RNG.random(REAL.shape) < 0.7
GAPS = np.where(MASK, REAL, np.nan)
COMPLEX = REAL + 1j * REAL[::-1]
HALF = 30

# The reduction, its data, the arrays that go with each chunk, and its keywords.
ACCUMULATIONS = [
    *((name, REAL.astype(code), {}, {}) for name in ("sum", "var") for code in ("f2", "f4", "f8")),
    *(
        (name, abs(REAL).astype(code), {}, {})
        for name in ("sum", "mean", "max", "argmin", "ptp", "var", "any", "count_nonzero")
        for code in ("i1", "u2", "i4", "u8")
    ),
    *(
        (name, COMPLEX.astype("c8"), {}, {})
        for name in ("sum", "var", "min", "argmax", "ptp", "nanmean")
    ),
    *((name, GAPS, {}, {}) for name in ("nansum", "nanstd", "nanmax", "nanargmin", "nanprod")),
    ("nanvar", GAPS.astype("f2"), {}, {"ddof": 1}),
    ("nansum", GAPS.astype(">f4"), {}, {"initial": 2}),
    ("var", REAL.astype(">i2"), {}, {}),
    ("prod", (1 + REAL / 99).astype("f4"), {}, {}),
    ("logsumexp", REAL.astype("f4"), {}, {"keepdims": True}),
    ("reduce_hypot", REAL, {}, {}),
    *(("vector_norm", REAL, {}, {"ord": order}) for order in (1, 3, np.inf)),
    ("max", REAL.astype("i2"), {"where": MASK}, {"initial": -99}),
    ("all", REAL.astype("i1"), {"where": MASK}, {}),
    ("mean", REAL.astype("f4"), {"where": MASK}, {}),
    ("var", REAL, {"mean": REAL[::-1]}, {}),
    ("average", REAL, {"weights": abs(REAL)}, {"returned": True}),
    ("vecdot", COMPLEX, {"x2": REAL}, {}),
    (["min", "mean", "var"], REAL.astype("f4"), {}, {}),
    (["nanmean", "nanmax"], GAPS, {}, {}),
    (["argmax", "sum"], REAL, {}, {}),
    (["argmax", "std"], REAL.astype("i4"), {"where": MASK}, {}),
    (["max", "var"], COMPLEX, {}, {}),
]
STATISTICS = ["max", "argmin", "mean"]


def fed(accumulator, case, part):
    _, data, companions, _ = case
    others = {name: array[part] for name, array in companions.items()}
    return accumulator.update(data[part], others.pop("x2", None), **others)


def pickles():
    halves = [fed(dr.Accumulator(x[0], 0, **x[3]), x, slice(HALF)) for x in ACCUMULATIONS]
    empty = [dr.Accumulator("std", ddof=1), dr.Accumulator("sum").update(np.zeros(0, "f4"))]
    return {"halves": halves, "empty": empty, "stats": dr.stats(REAL, STATISTICS, 0)}


def public_objects():
    found = {f"linalg.{name}": getattr(dr.linalg, name) for name in dr.linalg.__all__}
    found |= {name: getattr(dr, name) for name in dr.__all__ if name != "linalg"}
    methods = ("update", "merge", "result")
    return found | {f"Accumulator.{x}": getattr(dr.Accumulator, x) for x in methods}


def centred_and_sorted(x):
    return np.sort(x - x.mean(axis=0), axis=0)


def results():
    """One of each class that a function returns."""
    return {
        "top_k": dr.top_k(REAL, 2, axis=0),
        "options": dr.options(threads=1),
        "masked accumulator": dr.Accumulator("mean", 0).update(np.ma.masked_invalid(GAPS)),
        "plan of gemm": dr.explain(dr.gemm, REAL.T, REAL),
        "plan of cumsum": dr.explain(dr.cumsum, REAL),
        "plan of fuse": dr.explain(dr.fuse(centred_and_sorted), REAL),
        "plan of sum": dr.explain(dr.sum, REAL, axis=0),
    }


def gpu_plans():
    """Each holds another kind of schedule."""
    import dpnp

    x = dpnp.ones((1 << 16, 12), dtype="f4")
    with override(device=Device("a small GPU", "intel", 2, True)):
        return {
            "GPU's plan of sum": dr.explain(dr.sum, x, axis=0),
            "GPU's plan of short rows": dr.explain(dr.sum, x[:, :3].copy(), axis=1),
            "GPU's plan of softmax": dr.explain(dr.softmax, x),
        }


def signatures():
    found = {name: x for name, x in public_objects().items() if name != "Plan"}
    return {
        name: [
            [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
            for p in inspect.signature(function).parameters.values()
        ]
        for name, function in found.items()
    }


def flags():
    """For each command, its arguments and their choices."""
    with mock.patch.object(
        argparse.ArgumentParser, "parse_args", autospec=True, side_effect=StopIteration
    ) as parse:
        try:
            main([])
        except StopIteration:
            parser = parse.call_args.args[0]
    return {
        command: {
            spelling: sorted(action.choices or ())
            for action in own._actions
            for spelling in action.option_strings or [action.dest]
        }
        for command, own in parser._subparsers._group_actions[0].choices.items()
    }


def plan_fields():
    return [field.name for field in dataclasses.fields(dr.Plan)]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    parts = {"signatures": signatures(), "flags": flags()}
    lines = [
        f'"{part}": {{\n' + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in rows.items()) + "\n}"
        for part, rows in parts.items()
    ]
    lines.append(f'"plan": {json.dumps(plan_fields())}')
    (folder / "surface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    stored = pickles() | {"public": public_objects(), "results": results() | gpu_plans()}
    (folder / "release.pickle").write_bytes(pickle.dumps(stored, protocol=4))
