"""Fits the polynomials of src/passes/expand_math/ and prints their tables. Needs mpmath.

python scripts/fit_math.py | clang-format-19 > src/passes/expand_math/tables.c
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath as mp  # type: ignore[import-untyped,import-not-found,unused-ignore]

Real = Any
Curve = Callable[[Real], Real]

GRID_POINTS = 800
EXCHANGES = 8


@dataclass(frozen=True)
class Format:
    name: str
    precision: int  # bits of the significand, the hidden one included
    exponent_bits: int
    angle_bits: int  # angles up to 2**angle_bits are reduced inline
    erf_limit: float  # from here on erf rounds to 1


@dataclass(frozen=True)
class Problem:
    """A polynomial near `curve`. An error in it, times `weight`, is the result's relative error."""

    curve: Curve
    weight: Curve
    low: Real
    high: Real
    tolerance: float  # in units of 2**-precision


def peaks(errors: list[Real], count: int) -> list[int]:
    """The positions of `count` extreme errors that alternate in sign."""
    runs = itertools.groupby(range(len(errors)), key=lambda i: errors[i] > 0)
    found = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(found) > count:
        found.pop(0 if abs(errors[found[0]]) < abs(errors[found[-1]]) else -1)
    return found


def remez(points: list[tuple[Real, Real, Real]], count: int) -> tuple[list[Real], Real]:
    """The best `count` coefficients for (x, y, weight) points, and their largest error."""
    nodes = [(2 * i + 1) * len(points) // (2 * count + 3) for i in range(count + 1)]
    coefficients: list[Real] = []
    errors: list[Real] = []
    for _ in range(EXCHANGES):
        chosen = [points[i] for i in nodes]
        rows = [
            [x**k for k in range(count)] + [(-1) ** i / weight]
            for i, (x, _, weight) in enumerate(chosen)
        ]
        coefficients = list(mp.lu_solve(rows, [y for _, y, _ in chosen]))[:count]
        errors = [weight * (mp.polyval(coefficients[::-1], x) - y) for x, y, weight in points]
        nodes = peaks(errors, count + 1)
    return coefficients, max(abs(error) for error in errors)


def fit(problem: Problem, precision: int) -> list[Real]:
    """The shortest polynomial within the tolerance, from the constant term up."""
    middle, radius = (problem.high + problem.low) / 2, (problem.high - problem.low) / 2
    grid = [middle - radius * mp.cos(mp.pi * (i + 0.5) / GRID_POINTS) for i in range(GRID_POINTS)]
    points = [(x, problem.curve(x), problem.weight(x)) for x in grid]
    for count in itertools.count(2):
        coefficients, error = remez(points, count)
        if error * 2**precision <= problem.tolerance:
            break
    return coefficients


def in_square(curve: Curve, weight: Curve, limit: Real, tolerance: float) -> Problem:
    """For even functions of x up to `limit`: a polynomial in x * x."""
    return Problem(
        lambda z: curve(mp.sqrt(z)), lambda z: weight(mp.sqrt(z)), 0, limit**2, tolerance
    )


def problems(form: Format) -> dict[str, Problem]:
    """The forms are those of expand_math/tables.h. Reductions overshoot a little."""
    half_ln2 = mp.ln2 / 2 * 1.001
    eighth_turn = mp.pi / 4 * 1.01
    least_tail = mp.mpf(2) ** (3 - form.precision)
    return {
        "exp": Problem(
            lambda r: mp.expm1(r) / r, lambda r: abs(r) / mp.exp(r), -half_ln2, half_ln2, 1.6
        ),
        "expm1": Problem(lambda r: (mp.expm1(r) - r) / r**2, abs, -half_ln2, half_ln2, 0.3),
        "tanh": in_square(lambda r: (mp.tanh(r) - r) / r**3, lambda r: r**2, half_ln2 / 2, 1),
        "log": in_square(
            lambda s: 2 * (mp.atanh(s) - s) / s**3, lambda s: s**2 / 2, 3 - mp.sqrt(8), 0.2
        ),
        "sin": in_square(lambda r: (mp.sin(r) - r) / r**3, lambda r: r**2, eighth_turn, 0.2),
        "cos": in_square(lambda r: (mp.cos(r) - 1) / r**2, lambda r: r**2, eighth_turn, 0.2),
        "erf": in_square(lambda x: mp.erf(x) / x, lambda x: x / mp.erf(x), mp.mpf(1), 0.5),
        "erf_tail": Problem(
            lambda t: mp.log(mp.erfc(1 + t)),
            lambda t: max(mp.erfc(1 + t), least_tail),
            0,
            mp.mpf(form.erf_limit) - 1,
            0.5,
        ),
        "asin": in_square(lambda x: (mp.asin(x) - x) / x**3, lambda x: x**2, mp.mpf(0.5), 0.2),
        "atan": in_square(
            lambda x: (mp.atan(x) - x) / x**3, lambda x: x**3 / mp.atan(x), mp.mpf(1), 0.4
        ),
    }


def split(value: Real, widths: list[int]) -> list[Real]:
    """Positive parts with these numbers of significant bits, whose sum is close to `value`."""
    parts = []
    for width in widths:
        parts.append(mp.fadd(value, 0, prec=width, rounding="d"))
        value -= parts[-1]
    return parts


def tables(form: Format) -> dict[str, list[Real]]:
    full = form.precision
    times_exponent = [full - form.exponent_bits, full]
    return {name: fit(problem, full) for name, problem in problems(form).items()} | {
        "ln2": split(mp.ln2, times_exponent),
        "log10_2": split(mp.log10(2), times_exponent),
        "half_pi": split(mp.pi / 2, [full - form.angle_bits] * 3 + [full]),
        "half_pi_fused": split(mp.pi / 2, [full] * 3),
    }


def pow_tables(form: Format) -> dict[str, list[Real]]:
    """float32 needs none, as its pow is worked out in float64."""
    if form.name == "float32":
        return {}
    log_tail = in_square(
        lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5,
        lambda s: s**4 / 2,
        3 - mp.sqrt(8),
        2**-13,
    )
    return {
        "log_tail": fit(log_tail, form.precision),
        "two_thirds": split(mp.mpf(2) / 3, [form.precision] * 2),
    }


def literal(value: Real, precision: int) -> str:
    digits, exponent = float(mp.fadd(value, 0, prec=precision)).hex().split("p")
    return f"{digits.rstrip('0').rstrip('.')}p{exponent}"


def main() -> None:
    mp.mp.prec = 256
    print("/* Generated by scripts/fit_math.py. */")
    print('#include "passes/expand_math/tables.h"')
    for form in Format("float32", 24, 8, 12, 4), Format("float64", 53, 11, 20, 6):
        print(f"\nconst MathTables {form.name}_math_tables = {{")
        print(f".fraction_bits = {form.precision - 1},")
        print(f".exponent_bias = {2 ** (form.exponent_bits - 1) - 1},")
        print(f".angle_limit = 0x1p{form.angle_bits},")
        print(f".erf_limit = {form.erf_limit},")
        for name, terms in (tables(form) | pow_tables(form)).items():
            literals = ", ".join(literal(term, form.precision) for term in terms)
            print(f".{name} = {{{len(terms)}, {{{literals}}}}},")
        print("};")


if __name__ == "__main__":
    main()
