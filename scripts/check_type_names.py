"""Checks that each name of a type has one meaning in all of src/, even if files keep it private."""

import re
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# The end of a typedef of several lines, or the whole of one of a single line.
TYPEDEF = re.compile(r"^(?:\}|typedef .*) \*?([A-Z]\w+);", re.MULTILINE)


def main() -> None:
    homes = defaultdict(set)
    for path in (ROOT / "src").rglob("*.[ch]"):
        for name in TYPEDEF.findall(path.read_text("utf-8")):
            homes[name].add(str(path.relative_to(ROOT)))
    faults = [
        f"{name} names a type in each of {', '.join(sorted(paths))}"
        for name, paths in sorted(homes.items())
        if len(paths) > 1
    ]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
