"""Checks that the imports of the Python package point one way."""

import ast
import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

BINDING = Path(__file__).resolve().parent.parent / "bindings" / "python"

# The modules and sub-packages of frit, from the bottom up. Each may import those before it.
LAYERS = {
    "the extension": ["_introspection", "_core", "_base", "tree"],
    "arrays": [
        "_semantics",
        "_devices",
        "_indexing",
        "_functions",
        "fft",
        "linalg",
        "_numpy",
        "_array",
    ],
    "transforms": [
        "_state",
        "_autodiff",
        "_control",
        "_associative",
        "_custom_vjp",
        "_custom_jvp",
        "_vmap",
        "_callbacks",
        "debug",
    ],
    "compiling": ["_files", "_tracing", "_diagnostics", "_export", "_compile", "_library"],
    "the process": ["cache", "memory", "distributed"],
    "libraries": [
        "_graph_files",
        "random",
        "special",
        "nn",
        "_schedules",
        "_fitting",
        "optim",
        "_equations",
        "ode",
        "sde",
        "onnx",
    ],
    "entry points": ["__init__", "__main__", "_jax"],
}
ORDER = [part for layer in LAYERS.values() for part in layer]

# Only for a type checker: every function returns an Array, whose methods call those functions.
BACKWARD_FOR_TYPES = {("frit._base.types", "frit._array")}

FILES = {
    ".".join(path.relative_to(BINDING).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted((BINDING / "frit").rglob("*.py"))
}
MODULES = {*FILES, "frit._core"}


def named_modules(node: ast.AST, user: str) -> Iterator[str]:
    """What the statements under `node` import, wherever they stand."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        if node.level:
            sys.exit(f"{user} has a relative import")
        for alias in node.names:
            whole = f"{node.module}.{alias.name}"
            yield whole if whole in MODULES else str(node.module)
    for child in ast.iter_child_nodes(node):
        is_for_types = (
            isinstance(node, ast.If)
            and ast.unparse(node.test) == "TYPE_CHECKING"
            and child in node.body
        )
        for used in named_modules(child, user):
            if not (is_for_types and (user, used) in BACKWARD_FOR_TYPES):
                yield used


def imports() -> dict[str, set[str]]:
    found = {
        name: set(named_modules(ast.parse(path.read_text("utf-8")), name))
        for name, path in FILES.items()
    }
    extension = "".join(path.read_text("utf-8") for path in (BINDING / "core").rglob("*.c"))
    found["frit._core"] = set(re.findall(r'import_attribute\(\s*"([\w.]+)"', extension))
    return {user: (used & MODULES) - {user} for user, used in found.items()}


def place(module: str) -> int:
    part = "__init__" if module == "frit" else module.split(".")[1]
    if part not in ORDER:
        sys.exit(f"{module} is in none of the layers of {__file__}")
    return ORDER.index(part)


def main() -> None:
    graph = imports()
    places = {module: place(module) for module in graph}
    faults = [
        f"{user} may not import {used}, which is above it"
        for user in graph
        for used in sorted(graph[user])
        if places[used] > places[user]
    ]
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        faults.append(f"imports go in a circle: {' -> '.join(reversed(error.args[1]))}")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
