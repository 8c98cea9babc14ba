"""Activations. The standard defines most as functions too, but those lose gradients to overflow."""

from __future__ import annotations

import math
from collections.abc import Callable

from frit import nn
from frit._autodiff import stop_gradient
from frit._base.types import Array
from frit._functions import namespace as xp
from frit._semantics.halves import in_float32
from frit.onnx._operators.table import choose, operator, operators, positions, resolve

operators({"Relu": nn.relu, "Sigmoid": nn.sigmoid, "Softplus": nn.softplus})


@operator("PRelu")
def parametric_relu(x: Array, slope: Array) -> Array:
    return xp.where(x > 0, x, x * slope)


@operator("LeakyRelu")
@in_float32
def leaky_relu(x: Array, *, alpha: float = 0.01) -> Array:
    return nn.leaky_relu(x, alpha)


@operator("ThresholdedRelu")
@in_float32
def thresholded_relu(x: Array, *, alpha: float = 1.0) -> Array:
    return xp.where(x > alpha, x, 0)


@operator("Elu")
@in_float32
def elu(x: Array, *, alpha: float = 1.0) -> Array:
    return nn.elu(x, alpha)


@operator("Celu")
@in_float32
def celu(x: Array, *, alpha: float = 1.0) -> Array:
    return xp.where(x > 0, x, alpha * xp.expm1(xp.where(x > 0, 0, x) / alpha))


@operator("Selu")
@in_float32
def selu(
    x: Array, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323
) -> Array:
    return gamma * nn.elu(x, alpha)


@operator("Gelu")
def gelu(x: Array, *, approximate: str = "none") -> Array:
    return nn.gelu(x, choose("approximation", approximate, {"none": False, "tanh": True}))


@operator("HardSigmoid")
@in_float32
def hard_sigmoid(x: Array, *, alpha: float = 0.2, beta: float = 0.5) -> Array:
    return xp.clip(alpha * x + beta, 0, 1)


@operator("Softsign")
@in_float32
def softsign(x: Array) -> Array:
    return x / (1 + abs(x))


@in_float32
def _log_softmax(x: Array, axis: int) -> Array:
    """The standard asks for relative accuracy near zero, so the peak's 1 stays out of the sum."""
    shifted = x - xp.max(stop_gradient(x), axis=axis, keepdims=True)
    peaks = xp.astype(shifted == 0, x.dtype)
    rest = xp.sum(xp.exp(shifted) - peaks, axis=axis, keepdims=True)
    return shifted - xp.log1p(rest + (xp.sum(peaks, axis=axis, keepdims=True) - 1))


def _hardmax(x: Array, axis: int) -> Array:
    return xp.astype(positions(x, axis) == xp.argmax(x, axis=axis, keepdims=True), x.dtype)


def _along_an_axis(name: str, function: Callable[[Array, int], Array]) -> None:
    @operator(name, since=13)
    def along_one(x: Array, *, axis: int = -1) -> Array:
        return function(x, axis)

    @operator(name)
    def along_the_rest(x: Array, *, axis: int = 1) -> Array:
        axis = resolve(axis, x.ndim)
        rows = xp.reshape(x, (*x.shape[:axis], math.prod(x.shape[axis:])))
        return xp.reshape(function(rows, -1), x.shape)


_along_an_axis("Softmax", nn.softmax)
_along_an_axis("LogSoftmax", _log_softmax)
_along_an_axis("Hardmax", _hardmax)
