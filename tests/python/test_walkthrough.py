"""What docs/architecture.md shows of a compile is what frit prints.

The HTML comment before such a block is a Python expression for its text, which may use the names of
the page's first Python block. Run this file as a script to rewrite the blocks.
"""

import re
from pathlib import Path

import frit

PAGE = Path(__file__).resolve().parents[2] / "docs" / "architecture.md"
PRINTED = re.compile(r"^<!-- ([^\n]*) -->\n```text\n.*?^```$", re.MULTILINE | re.DOTALL)


def excerpt(text: str, *spans: tuple[str, int]) -> str:
    """Each span is a pattern, and how many lines to take from the next one that matches it."""
    lines, kept = text.rstrip().splitlines(), []
    for pattern, count in spans:
        starts = [i for i, line in enumerate(lines) if re.search(pattern, line)]
        assert starts, f"no further line matches {pattern!r}"
        start = starts[0]
        kept += ["..."] * (start > 0) + lines[start : start + count]
        lines = lines[start + count :]
    return "\n".join(kept + ["..."] * bool(lines))


def without_registers(report: str) -> str:
    """Those depend on NVRTC's version, and on its being installed."""
    return re.sub(r", \d+ registers, \d+ bytes spilled", "", report)


def rewritten(page: str) -> str:
    source = re.findall(r"^```python\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)[0]
    names = {"__name__": "__main__", "excerpt": excerpt, "without_registers": without_registers}

    def block(match: re.Match[str]) -> str:
        return f"<!-- {match[1]} -->\n```text\n{eval(match[1], names).rstrip()}\n```"

    threads = frit.get_threads()
    try:
        exec(compile(source, "step.py", "exec"), names)
        return PRINTED.sub(block, page)
    finally:
        frit.set_threads(threads)


def test_the_page_shows_what_frit_prints() -> None:
    page = PAGE.read_text()
    assert page == rewritten(page), f"to rewrite the blocks, run {__file__}"


def test_every_printed_block_has_its_expression() -> None:
    page = PAGE.read_text()
    assert len(PRINTED.findall(page)) == page.count("```text") > 0


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text()))
