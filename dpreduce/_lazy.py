"""Public names that are imported when first used, which keeps `import dpreduce` quick."""

from collections.abc import Callable, Mapping
from typing import Any

from dpreduce._core.fork import imported


def on_first_use(
    package: dict[str, Any], names_by_module: Mapping[str, tuple[str, ...]]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` for the package with these globals."""
    homes = {name: module for module, names in names_by_module.items() for name in names}

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
        package[name] = getattr(imported(f"{package['__name__']}.{homes[name]}"), name)
        return package[name]

    return find, lambda: sorted({*package, *homes})


def torch_operators() -> Any:
    """torch.compile reads this function, and can follow only a plain import statement."""
    from dpreduce import torch_ops

    return torch_ops


def activations() -> Any:
    return imported("dpreduce._recording.activations")
