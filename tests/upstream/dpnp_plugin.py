"""A pytest plugin that runs dpnp's own tests with dpnp patched, and so with deferral on.

PYTHONPATH=tests/upstream pytest -p dpnp_plugin --pyargs dpnp.tests
"""

import functools
import inspect
import os
import re
import zlib
from collections import Counter

import dpnp
import pytest
from dpnp_exceptions import EXCEPTIONS

import dpreduce
from dpreduce._patch import rerouted

PATCHED = {x: f for x, f in rerouted().items() if hasattr(dpnp, x.partition(".")[0])}

NAMES = "|".join({path.rpartition(".")[2] for path in PATCHED} - {"norm"})
IN_TITLE = re.compile(rf"(?<![a-z])({NAMES})(?![a-z])")
# A function need not be called by name: assert_raises takes it as an argument, and getattr as text.
# Only linalg's norms count, as an FFT has an argument of that name.
IN_SOURCE = re.compile(rf"(?<!numpy)(?<!\bnp)\.({NAMES}|linalg\.norm)\b|[\"']({NAMES})[\"']")
# A test of something else may use these to check its own result.
ASSERTED = re.compile(r"assert.*\.(all|any|allclose|array_equal)\(.*")
calls = Counter()


def pytest_addoption(parser):
    parser.addoption(
        "--cases",
        type=int,
        metavar="N",
        help="run at most N cases of each parametrised test, always the same ones",
    )
    parser.addoption(
        "--reductions",
        action="store_true",
        help="run only the tests that use a reduction, and those with all the optional types",
    )
    parser.addoption(
        "--share",
        type=int,
        default=1,
        metavar="N",
        help="run only one test in N, always the same ones",
    )


def pytest_configure(config):
    # dpnp's tests read these as they are imported. Many others fail with them, also unpatched.
    if config.getoption("--reductions"):
        for scope in ("FLOAT_16", "ALL_INT_TYPES", "COMPLEX_TYPES", "BOOL_TYPES"):
            os.environ.setdefault(f"DPNP_TEST_{scope}", "1")
    config.addinivalue_line("filterwarnings", "error:dpreduce:RuntimeWarning")
    dpreduce.patch_dpnp()
    import dpnp

    for path in PATCHED:
        package, _, name = path.rpartition(".")
        module = getattr(dpnp, package) if package else dpnp
        setattr(module, name, _counted(path, getattr(module, name)))


def _counted(path, patched):
    assert patched.dpreduce_function is PATCHED[path]

    @functools.wraps(patched)
    def counted(*args, **kwargs):
        calls[path] += 1
        return patched(*args, **kwargs)

    return counted


def pytest_ignore_collect(collection_path, config):
    # dpnp.tensor is an array library of its own, which is not patched, so a sample leaves it out.
    if collection_path.name == "tensor" and config.getoption("--cases"):
        return True
    is_tests = collection_path.name.startswith("test_") and collection_path.suffix == ".py"
    if is_tests and config.getoption("--reductions"):
        return not IN_SOURCE.search(collection_path.read_text()) or None
    return None


@functools.cache
def _mentions_a_reduction(function):
    return bool(IN_SOURCE.search(ASSERTED.sub("", inspect.getsource(function))))


def _title(item):
    return f"{item.path.name}::{item.nodeid.partition('::')[2]}"


def _digest(item):
    return zlib.crc32(_title(item).encode())


def _uses_a_reduction(item):
    title = _title(item).partition("::")[2]
    helpers = [f for name, f in vars(item.cls or object).items() if name[:4] != "test"]
    shared = [
        getattr(item.module, name, None) for name in inspect.unwrap(item.function).__code__.co_names
    ]
    helpers += [f for f in shared if getattr(f, "__module__", None) == item.module.__name__]
    functions = [item.function, *filter(inspect.isfunction, helpers)]
    return IN_TITLE.search(title.lower()) or any(map(_mentions_a_reduction, functions))


def _thinned(items, most):
    """Cases that name different reductions count apart, so that none is left out."""
    seen, kept = Counter(), set()
    for item in sorted(items, key=_digest):
        test = re.sub(r"_param_\d+.*?::|\[.*", "", _title(item))
        key = test, frozenset(IN_TITLE.findall(_title(item)))
        seen[key] += 1
        if seen[key] <= most:
            kept.add(item)
    return [item for item in items if item in kept]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("--reductions"):
        items[:] = filter(_uses_a_reduction, items)
    if most := config.getoption("--cases"):
        items[:] = _thinned(items, most)
    items[:] = [x for x in items if not _digest(x) % config.getoption("--share")]
    for item in items:
        for pattern, reason in EXCEPTIONS.items():
            if re.search(pattern, _title(item)):
                # Another device's rounding may happen to match NumPy's.
                strict = "NotImplementedError" in reason
                item.add_marker(pytest.mark.xfail(reason=reason, strict=strict))


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    calls.update(getattr(node, "workeroutput", {}).get("calls", {}))


def pytest_sessionfinish(session):
    config = session.config
    if hasattr(config, "workeroutput"):
        config.workeroutput["calls"] = dict(calls)
        return
    missed = ", ".join(path for path in PATCHED if not calls[path])
    print(f"\n{calls.total():,} calls went to dpreduce. Functions never called: {missed or 'none'}")
    is_part = config.getoption("keyword") or config.getoption("--share") > 1
    if missed and config.args == ["dpnp.tests"] and not is_part:
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
