"""Calls of the normalisations that are judged by the oracle."""

import numpy as np
from oracle import check_rows

import dpreduce as dr

NAMES = ("softmax", "log_softmax", "layer_norm", "rms_norm")
TERMS = {"layer_norm": ("weight", "bias"), "rms_norm": ("weight",)}


def normal(shape, dtype="f4", seed=0):
    return (np.random.default_rng(seed).standard_normal(shape) * 3 + 1).astype(dtype)


def run(lib, name, data, axis=-1, note="", **keywords):
    moved = {k: lib.put(v) if isinstance(v, np.ndarray) else v for k, v in keywords.items()}
    got = lib.get(getattr(dr, name)(lib.put(data), axis=axis, **moved))
    check_rows(got, name, data, axis, note, lib.fp64, **keywords)


def terms_for(name, shape, dtype="f4"):
    return {role: normal(shape, dtype, seed) for seed, role in enumerate(TERMS.get(name, ()), 1)}
