"""How figures are printed."""


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} us"
    return f"{seconds * 1e3:.2f} ms" if seconds < 0.1 else f"{seconds:.3f} s"


def size(count: float) -> str:
    return f"{count / 1e3:.1f} kB" if count < 1e6 else f"{count / 1e6:.2f} MB"


def verdict(ratio: float, must: float, goal: float) -> str:
    return "goal" if ratio >= goal else "must" if ratio >= must else "MISSED"


def print_table(title: str, rows: list[dict[str, str]]) -> None:
    """Prints Markdown that also reads well in a terminal."""
    names = dict.fromkeys(name for row in rows for name in row)
    widths = {name: max(len(name), *(len(row.get(name, "")) for row in rows)) for name in names}
    header = {name: name for name in widths}
    rule = {name: "-" * width for name, width in widths.items()}
    print(f"\n{title}\n")
    for row in [header, rule, *rows]:
        first, *rest = ((row.get(name, ""), width) for name, width in widths.items())
        print("|", " | ".join([str.ljust(*first), *(str.rjust(*cell) for cell in rest)]), "|")
