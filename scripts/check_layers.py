"""Checks that every #include points the way that docs/architecture.md says."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCE = ROOT / "src"

# What the files in each folder of src/ may include, besides those beside them and the public API.
# A name that ends in a slash also stands for all that is under it. The longest key applies.
GRAPH = ["base/", "native/native.h", "ir", "ir/graph", "ir/routine"]
USES = {
    "base/": ["base/"],
    "native/": ["base/"],
    "ir/": ["base/", "ir"],
    "ir/graph/": GRAPH,
    "ir/routine/": [*GRAPH, "native/fft.h"],
    "ir/interpreter/": GRAPH,
    "ir/kernel/": [*GRAPH, "ir/loop"],
    "passes/": [*GRAPH, "ir/interpreter", "passes"],
    "passes/expand_math/": ["base/", "ir", "ir/loop"],
    "passes/fuse/": ["base/", "ir/"],
    "passes/schedule/": ["base/", "ir/", "passes/expand_math/expand_math.h", "passes/schedule"],
    "passes/schedule/cpu/": ["base/", "ir/", "passes/schedule", "passes/schedule/cpu/"],
    "ops/": [*GRAPH, "ir/interpreter", "ops/", "passes/autodiff/autodiff.h", "passes/vmap/vmap.h"],
    "codegen/": ["base/", "native/native.h", "ir", "ir/loop"],
    "runtime/": ["base/", "runtime", "runtime/cpu"],
    "stablehlo/": [*GRAPH, "ops/"],
    "files/": [*GRAPH, "ops/", "runtime"],
    "export/": [*GRAPH, "jit/options.h", "runtime"],
    "export/entries/": ["base/", "runtime/"],
    "jit/": ["base/", "ir/", "passes/", "codegen/", "runtime/", "jit/"],
}
CLIENTS = ["include", "bindings", "tools", "examples", "bench"]  # they see nothing of src/
SUFFIXES = {".c", ".h", ".def"}


def includes(folder: Path) -> Iterator[tuple[Path, int, Path]]:
    """Each line that includes a file of src/, and that file's name there."""
    for path in sorted(path for path in folder.rglob("*") if path.suffix in SUFFIXES):
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if match := re.match(r'\s*#\s*include\s*["<](.*)[">]', line):
                places = ((start / match[1]).resolve() for start in (path.parent, SOURCE))
                found = next((place for place in places if place.is_file()), None)
                if found and found.is_relative_to(SOURCE):
                    yield path, number, found.relative_to(SOURCE)


def may_use(user: Path, used: Path) -> bool:
    layer = max((key for key in USES if str(user).startswith(key)), key=len, default="")
    return used.parent == user.parent or any(
        str(used).startswith(name) if name.endswith("/") else Path(name) in (used, used.parent)
        for name in USES.get(layer, [])
    )


def main() -> None:
    faults = [
        each for each in includes(SOURCE) if not may_use(each[0].relative_to(SOURCE), each[2])
    ]
    faults += [each for client in CLIENTS for each in includes(ROOT / client)]
    for path, number, used in faults:
        print(f"{path.relative_to(ROOT)}:{number}: this layer may not include {used}")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
