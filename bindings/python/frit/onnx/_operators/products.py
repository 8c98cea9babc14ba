"""Matrix and tensor products."""

from __future__ import annotations

from frit._base.types import Array, kind_of
from frit._functions import namespace as xp
from frit._semantics.halves import in_float32
from frit.onnx._operators.table import operator

operator("MatMul", columns=lambda _: 1)(xp.matmul)


def _scaled(x: Array, factor: float) -> Array:
    if factor == 1:
        return x
    return x * factor if kind_of(x.dtype) == "f" else xp.astype(x, xp.float64) * factor


@operator("Gemm", columns=lambda attributes: 0 if attributes.get("transB") else 1)
@in_float32
def gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    if b.ndim != 2:
        raise ValueError(f"the second operand must be a matrix, not of shape {b.shape}")
    y = _scaled((a.mT if transA and a.ndim > 1 else a) @ (b.T if transB else b), alpha)
    if c is not None and beta:
        y = y + xp.broadcast_to(_scaled(c, beta), y.shape)
    return xp.astype(y, a.dtype)


@operator("Einsum")
def einsum(first: Array, *rest: Array, equation: str) -> Array:
    return xp.astype(xp.einsum(equation, first, *rest), first.dtype)
