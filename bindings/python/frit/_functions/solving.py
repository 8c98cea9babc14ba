"""The part of `frit.linalg` that rests on Cholesky and LU factors."""

from __future__ import annotations

from typing import NamedTuple

from frit._base.types import Array, ArrayLike
from frit._core import ops
from frit._semantics.operands import operand, operands


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def _form(who: str, trans: int | str) -> int:
    forms = (0, 1, 2, "N", "T", "C")
    if trans not in forms:
        raise ValueError(f"{who}: trans is {trans!r}, not one of {forms}")
    return forms.index(trans) % 3


def cholesky(x: ArrayLike, /, *, upper: bool = False) -> Array:
    """The lower L with x = L @ L.conj().mT, or with `upper` the second of those.

    Only that triangle of `x` is read. It is NaN in the result unless `x` is positive definite.
    """
    return ops.cholesky(operand(x), upper)


def cho_factor(a: ArrayLike, lower: bool = False) -> tuple[Array, bool]:
    """The pair that `cho_solve` takes."""
    return cholesky(a, upper=not lower), lower


def cho_solve(c_and_lower: tuple[ArrayLike, bool], b: ArrayLike) -> Array:
    """`solve`, given a Cholesky factor and whether it is the lower one."""
    factor, lower = c_and_lower
    factor, b = operands(factor, b)
    return ops.cho_solve(factor, lower, b)


def lu_factor(a: ArrayLike) -> tuple[Array, Array]:
    """L and U in one matrix, and the row that each step swapped with its own."""
    lu, pivots, _ = ops.lu_factor(operand(a))
    return lu, pivots


def lu_solve(lu_and_piv: tuple[ArrayLike, ArrayLike], b: ArrayLike, trans: int | str = 0) -> Array:
    """`solve`, given what `lu_factor` gave. `trans` is as for `solve_triangular`."""
    lu, pivots = lu_and_piv
    return ops.lu_solve(*operands(lu, pivots, b), _form("lu_solve", trans))


def solve(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The x with x1 @ x = x2, where `x2` is one vector, or matrices. NaN if `x1` is singular."""
    return ops.solve(*operands(x1, x2))


def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
) -> Array:
    """`solve` with one triangle of `a`. `trans` is 1 or "T" for its transpose, 2 or "C" for its
    conjugate transpose."""
    form = _form("solve_triangular", trans)
    return ops.solve_triangular(*operands(a, b), form, lower, unit_diagonal)


def inv(x: ArrayLike, /) -> Array:
    """The inverse, or NaN if `x` is singular."""
    return ops.inv(operand(x))


def det(x: ArrayLike, /) -> Array:
    """The determinant."""
    return ops.det(operand(x))


def slogdet(x: ArrayLike, /) -> SlogdetResult:
    """The determinant as sign * exp(logabsdet), which cannot overflow."""
    return SlogdetResult(*ops.slogdet(operand(x)))


def expm(x: ArrayLike, /) -> Array:
    """The matrix exponential."""
    return ops.expm(operand(x))
