"""Assignment gives NumPy's result or an error, and never something else."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
import oracle
import pytest
from oracle import Case

import frit

# {a} and {b} are variables, and {i} is 0 or -1. Each line makes a variable or changes one.
MAKERS = """{a}[{i}]; {a}[1:]; {a}[::-1]; {a}[..., ::2]; {a}[None]; {a}[..., {i}]; {a}.T; {a}.mT;
    {a}[[0, -1]]; {a}[{a}.argmax() % len({a})]; {a}.reshape(-1); {a}.reshape(2, -1); {a}.ravel();
    {a}.reshape({a}.shape[::-1]); {a}.flatten(); {a}.copy(); {a}.squeeze(); {a}; {a} + 1; +{a};
    {a} - {b}; {a}.sum(); {a}.sum(0); {a}.astype({a}.dtype); {a}.astype({a}.dtype, copy=False);
    {a}.diagonal(); {a}.real; np.flip({a}); np.moveaxis({a}, 0, -1); np.expand_dims({a}, -1);
    np.broadcast_to({a}, (2, *{a}.shape)); np.zeros_like({a}); np.split({a}, [1])[1]; np.copy({a});
    np.atleast_2d({a}); np.einsum('...ij->...ji', {a}); np.where({a} > 3, {a}, 0); next(iter({a}));
    np.diff({a}, 0); np.concatenate([{a}]); np.tile({a}, 1); np.roll({a}, 0); np.pad({a}, 0)"""
CHANGES = """{a} += 1; {a} *= -1; {a} -= {b}; {a} += {a}.T; {a}[{i}] = 50; {a}[...] = {b};
    {a}[{i}] += 10; {a}[{i}][{i}] = 60; {a}[1:] = {a}[:-1]; {a}[::2] *= 2; {a}[[0, 0]] += 3;
    {a}[{a} > 4] = 0; {a}.T[{i}] = 70; {a}.reshape(-1)[{i}] = 80; np.add({a}, 5, out={a});
    np.negative({b}, out={a}); np.add.at({a}, [0, 0], 1); {a} = {b}"""


def inputs() -> dict[str, Any]:
    return {"x": np.arange(12).reshape(3, 4), "y": np.arange(8).reshape(2, 2, 2).T}


def run(lines: list[str], xp: Any, **arguments: Any) -> list[Any]:
    variables = {"np": np, "v0": arguments["x"].copy(), "v1": arguments["y"] * 2, **arguments}
    variables["v2"] = xp.zeros((2, 4), dtype=np.int64)
    exec("\n".join(lines), variables)
    return [value for name, value in variables.items() if name.startswith("v")]


def random_program(seed: int) -> list[str]:
    """Lines that NumPy can run."""
    dice = random.Random(seed)
    lines: list[str] = []
    names = ["v0", "v1", "v2"]
    while len(lines) < 7:
        makes = dice.random() < 0.55
        a, b = (dice.choice([*names, *names[-2:] * 2, *names, "x"]) for _ in range(2))
        template = dice.choice((MAKERS if makes else CHANGES).split(";")).strip()
        line = f"v{len(names)} = " * makes + template.format(a=a, b=b, i=dice.choice([0, -1]))
        try:
            run([*lines, line], np, **inputs())
        except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError, StopIteration):
            continue
        lines.append(line)
        names += [f"v{len(names)}"] * makes
    return lines


def test_random_programs_match_numpy_or_are_refused() -> None:
    agreed = []
    for seed in range(600):
        lines = random_program(seed)
        case = Case(
            lambda xp, x, y, lines=lines: run(lines, xp, x=x, y=y), [*inputs().values()], lines
        )
        arguments = inputs()
        case.expected = run(lines, np, **arguments)
        try:
            with frit.disable_compile():
                oracle.check_compiled([case], frit)
        except ValueError as error:
            assert "in place" in str(error), lines
        else:
            assert np.array_equal(arguments["x"], inputs()["x"]), lines
            agreed.append(case)
    assert len(agreed) > 350
    oracle.check_compiled(agreed[:12], frit)


def fill_rows(xp: Any, x: Any) -> Any:
    out = xp.zeros_like(x)
    for i, row in enumerate(x):
        out[i] += row * i
        out[i][0] = -1
    for row in out:
        row *= 2
    return out


def through_views(xp: Any, x: Any) -> Any:
    base = xp.zeros((3, 4), dtype=x.dtype)
    flat, column, spread = base.reshape(-1), base.T[1], np.broadcast_to(base, (2, 3, 4))
    flat[::5] = x[0, :3]
    column += x[:, 0]
    return base, flat, column, spread


def reshaped_temporary(xp: Any, x: Any) -> Any:
    hidden = (x * 2).reshape(2, 6)
    hidden += 1
    return hidden


def scalars_do_not_change(xp: Any, x: Any) -> Any:
    total = first = x[0, 0]
    total += x.sum()
    cell = same = xp.zeros((), dtype=x.dtype)
    cell += total
    return first, total, cell, same


@pytest.mark.parametrize(
    "function",
    [fill_rows, through_views, reshaped_temporary, scalars_do_not_change],
)
def test_everyday_code_works(function: Callable[..., Any]) -> None:
    case = Case(function, [oracle.elements(0, "float32", (3, 4))])
    oracle.check_compiled([case], frit)
    oracle.check_eager(case, frit)


def test_a_running_total_is_a_scalar() -> None:
    @frit.compile
    def step(total: Any, x: Any) -> Any:
        total += x.sum()
        return total

    first = step(0.0, frit.ones(3))
    assert (step(first, frit.ones(3)).item(), first.item()) == (6, 3)


OUTSIDE = np.zeros(4, np.float32)


@pytest.mark.parametrize(
    "statement, error, text",
    [
        ("x += 1", ValueError, "is an argument"),
        ("x[0] = 1", ValueError, "is an argument"),
        ("x[0][1] = 1", ValueError, "is an argument"),
        ("y = x.reshape(-1); y *= 2", ValueError, "is an argument"),
        ("np.exp(x, out=x)", ValueError, "is an argument"),
        ("captured[0] = 1", ValueError, "made outside"),
        ("captured[:2][0] = 1", ValueError, "made outside"),
        ("y = x * 2; y.reshape(-1)[0] = 1", ValueError, "layout"),
        ("y = x * 2; flat = y.ravel(); y += 1", ValueError, "layout"),
        ("np.broadcast_to(x * 2, (2, 3, 4))[0] = 1", ValueError, "read-only"),
        ("y = x.astype(int); y += 0.5", TypeError, "cannot store float64"),
        ("y = x[0] * 2; y += x", ValueError, r"cannot store shape \(3, 4\)"),
        ("y = OUTSIDE; y += x[0]", TypeError, "NumPy array to change in place"),
        ("y = np.zeros(4); y += x[0]", TypeError, r"write `total = total \+ x`"),
        ("y = OUTSIDE[:]; y += x[0]", TypeError, "NumPy array to change in place"),
        ("y = np.zeros((3, 4)); y[0] += x[0]", TypeError, "NumPy array to change in place"),
        ("y = [np.zeros(4)]; y[0] += x[0]", TypeError, "NumPy array to change in place"),
        ("y = np.zeros(4); np.add(y, x[0], out=y)", TypeError, "NumPy array to change in place"),
        ("y = np.zeros(4); np.add.at(y, 0, x[0, 0])", TypeError, "NumPy array to change"),
        ("y = np.zeros(4); y[0] = x[0, 0]", frit.TracerError, "frit.zeros"),
        ("y = np.zeros(4); y[:] = x[0]", frit.TracerError, "frit.zeros"),
    ],
)
def test_refusals(statement: str, error: type[Exception], text: str) -> None:
    scope = {"np": np, "OUTSIDE": OUTSIDE, "captured": frit.zeros(4)}
    exec(f"def function(x):\n    {statement}\n    return x.sum()", scope)
    for transform in (frit.compile, frit.grad):
        with pytest.raises(error, match=text):
            transform(scope["function"])(frit.ones((3, 4)))
    assert not OUTSIDE.any()


def test_a_failed_assignment_changes_nothing() -> None:
    x = frit.zeros(3)
    view = x[1:]
    with pytest.raises(IndexError):
        view[[0, 2]] = 1
    assert (x.tolist(), view.tolist()) == ([0, 0, 0], [0, 0])


def test_borrowed_memory_is_not_assigned_to() -> None:
    host = np.zeros(3)
    for x in (frit.asarray(host, copy=False), frit.from_dlpack(host)):
        with pytest.raises(ValueError, match="borrows"):
            x[1:][0] = 1


def test_a_long_chain_of_views() -> None:
    base = view = frit.zeros(3000)
    for _ in range(2999):
        view = view[1:]
    view += 1
    assert frit.argmax(base) == 2999


def test_assignments_to_parts_reach_every_living_view() -> None:
    dice = random.Random(0)
    items = [0, 1, -1, np.s_[:], np.s_[1:], np.s_[::-2], np.s_[:1], np.s_[2:1], ...]
    for _ in range(150):
        base = np.arange(60).reshape(3, 4, 5)
        pairs = [(base, frit.asarray(base))]
        for number in range(10):
            theirs, ours = dice.choice(pairs)
            key = tuple(dice.choices(items, k=dice.randint(0, 3)))
            try:
                part = theirs[key]
            except IndexError:
                continue
            if np.ndim(part) and dice.random() < 0.4:
                pairs.append((part, ours[key]))
            elif dice.random() < 0.3:
                theirs += 100
                ours += 100
            else:
                theirs[key] = ours[key] = np.arange(np.size(part)).reshape(np.shape(part)) - number
            for theirs, ours in pairs:
                np.testing.assert_array_equal(ours, theirs)


def test_changing_a_row_copies_neither_the_array_nor_its_other_rows() -> None:
    def address(x: frit.Array) -> int:
        return np.asarray(x).ctypes.data

    a = frit.zeros((50, 8))
    rows = list(a)
    addresses = address(a), address(rows[0])
    rows[1] += 1
    a[2] = 2
    assert (address(a), address(rows[0])) == addresses

    before, total = np.asarray(a), frit.compile(lambda: a.sum())
    assert total() == 24
    a[3] = 3
    assert total() == 48 and before.sum() == 24
    assert frit.stack(rows).tolist() == a.tolist()
