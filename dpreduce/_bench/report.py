"""Saves a run's results as JSON, and as a chart."""

import json
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from dpreduce._bench.measure import Record
from dpreduce._core.files import write_whole

VERSION = 1
_LIBRARIES = (
    "dpreduce",
    "numpy",
    "dpnp",
    "dpctl",
    "cupy",
    "torch",
    "jax",
    "numbagg",
    "bottleneck",
    "pandas",
    "scipy",
)


def save(prefix: Path, command: Sequence[str], sections: list[Record]) -> None:
    """Writes PREFIX.json and PREFIX.svg."""
    used = {name: sys.modules[name].__version__ for name in _LIBRARIES if sys.modules.get(name)}
    report = {"version": VERSION, "command": list(command), "libraries": used, "devices": sections}
    _write(prefix, "json", json.dumps(report, indent=1).encode())
    if find_spec("matplotlib"):
        from dpreduce._bench.chart import draw

        if chart := draw(sections):
            _write(prefix, "svg", chart)
    else:
        print("For a chart too, run `pip install matplotlib`.")


def _write(prefix: Path, suffix: str, content: bytes) -> None:
    path = prefix.with_name(f"{prefix.name}.{suffix}")
    write_whole(str(path), content)
    print(f"wrote {path}")
