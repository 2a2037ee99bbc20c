"""Each layer imports only those before it, as docs/contributing/architecture.md lists them."""

import ast
import re
from pathlib import Path

import dpreduce as dr

PACKAGE = Path(dr.__file__).resolve().parent
LAYERS = [
    "_native",
    "_core",
    "_kernels",
    "_monoids",
    "_arrays",
    "_backends",
    "_runtime",
    "_plans",
    "_graph",
    "_streaming",
    "_functions",
    "_recording",
]


def imported_by(node):
    """The dotted names that a statement imports, or that a call such as `imported("...")` does."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        return [prefix + alias.name for alias in node.names]
    if isinstance(node, ast.Call) and "import" in ast.unparse(node.func):
        return [x.value for x in node.args if isinstance(x, ast.Constant)]
    return []


def imports():
    """Pairs of the importing and the imported module, each as its path below the package."""
    for layer in LAYERS[1:]:
        for path in (PACKAGE / layer).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                for package, *parts in (name.split(".") for name in imported_by(node)):
                    if package == "dpreduce":
                        yield path.relative_to(PACKAGE).parts, parts or ["top"]


def test_no_layer_imports_a_later_one():
    pairs = list(imports())
    assert len(pairs) > 300
    allowed = {layer: LAYERS[: number + 1] for number, layer in enumerate(LAYERS)}
    assert [(own, other) for own, other in pairs if other[0] not in allowed[own[0]]] == []


def test_a_family_uses_no_other_but_reduce_and_shared():
    used = {(own[1], other[1]) for own, other in imports() if own[0] == other[0] == "_plans"}
    assert {other for own, other in used if own != other} == {"reduce", "shared"}


def test_one_module_imports_dpctl():
    statement = re.compile(r"^\s*(import|from) dpctl\b", re.M)
    users = [path.name for path in PACKAGE.rglob("*.py") if statement.search(path.read_text())]
    assert users == ["dpctl_api.py"]
