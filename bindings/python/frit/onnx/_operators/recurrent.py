"""RNN, GRU and LSTM: for each direction, one product for all the inputs and then a scan."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from frit import nn
from frit._base.types import Array
from frit._control import scan
from frit._functions import namespace as xp
from frit._semantics.halves import in_float32
from frit.onnx._operators import activations as standard
from frit.onnx._operators.table import choose, operator

Activation = Callable[[Array], Array]
State = tuple[Array, ...]  # the hidden state comes first
Step = Callable[[State, Array], State]
Reals = Sequence[float]

_ACTIVATIONS: dict[str, Callable[..., Array]] = {
    "affine": lambda x, alpha=1.0, beta=0.0: alpha * x + beta,
    "elu": standard.elu,
    "hardsigmoid": standard.hard_sigmoid,
    "leakyrelu": standard.leaky_relu,
    "relu": nn.relu,
    "scaledtanh": lambda x, alpha=1.0, beta=1.0: alpha * xp.tanh(beta * x),
    "sigmoid": nn.sigmoid,
    "softplus": nn.softplus,
    "softsign": standard.softsign,
    "tanh": xp.tanh,
    "thresholdedrelu": standard.thresholded_relu,
}
_IS_REVERSED = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


class Direction(NamedTuple):
    """The parts of a layer that a step uses."""

    number: int
    recurrence: Array  # [hidden, gates * hidden]
    bias: Array
    activations: Sequence[Activation]


def _activations(names: Sequence[str], alphas: Reals, betas: Reals) -> Iterator[Activation]:
    """Each function that has an alpha or a beta takes the next that is left."""
    unused = {"alpha": list(alphas), "beta": list(betas)}
    for name in names:
        function = _ACTIVATIONS.get(name.lower()) or choose("activation", name, _ACTIVATIONS)
        wanted = inspect.signature(function).parameters
        taken = {key: left.pop(0) for key, left in unused.items() if left and key in wanted}
        yield functools.partial(function, **taken)


def _clipped(x: Array, bound: float | None) -> Array:
    return x if bound is None else xp.clip(x, -bound, bound)


def _scan(
    step: Step, first: State, inputs: Array, lengths: Array | None, reverse: bool
) -> tuple[Array, ...]:
    """Gives every hidden state, and then the last state. Where a sequence has none, it is zero."""

    def advance(state: State, now: tuple[Array, Array]) -> tuple[State, Array]:
        time, x = now
        new = step(state, x)
        if lengths is None:
            return new, new[0]
        is_live = (time < lengths)[:, None]
        kept = tuple(xp.where(is_live, *pair) for pair in zip(new, state, strict=True))
        return kept, xp.where(is_live, new[0], 0)

    last, hidden = scan(advance, first, (xp.arange(len(inputs)), inputs), reverse=reverse)
    if lengths is not None:
        last = tuple(xp.where((lengths > 0)[:, None], state, 0) for state in last)
    return hidden, *last


def _layer(
    x: Array,
    weights: tuple[Array, Array, Array | None],
    lengths: Array | None,
    initial: Sequence[Array | None],
    make_step: Callable[[Direction], Step],
    functions: tuple[Sequence[str] | None, Sequence[str], Reals, Reals],
    direction: str,
    layout: int,
) -> tuple[Array, ...]:
    """`functions` has the activations' names, the defaults for one direction, alphas and betas."""
    w, r, b = weights
    reversals = choose("direction", direction, _IS_REVERSED)
    names, defaults, alphas, betas = functions
    activations = list(_activations(names or [*defaults] * len(reversals), alphas, betas))
    if len(w) != len(reversals) or len(activations) < len(defaults) * len(reversals):
        raise ValueError(f"the weights or the activations do not suit the direction {direction!r}")

    def time_first(array: Array) -> Array:
        return xp.swapaxes(array, 0, 1) if layout else array

    x = time_first(x)
    blank = xp.zeros((len(w), x.shape[1], r.shape[-1]), dtype=x.dtype)
    states = [blank if state is None else time_first(state) for state in initial]
    biases = xp.zeros((len(w), 2 * w.shape[1]), dtype=x.dtype) if b is None else b
    results = []
    for i, reverse in enumerate(reversals):
        input_bias, recurrent_bias = xp.split(biases[i], 2)
        own = activations[i * len(defaults) : (i + 1) * len(defaults)]
        step = make_step(Direction(i, r[i].T, recurrent_bias, own))
        first = tuple(state[i] for state in states)
        results.append(_scan(step, first, x @ w[i].T + input_bias, lengths, reverse))
    hidden, *last = (xp.stack(arrays, axis=-3) for arrays in zip(*results, strict=True))
    return xp.moveaxis(hidden, 2, 0) if layout else hidden, *map(time_first, last)


@operator("RNN")
@in_float32
def rnn(
    x: Array,
    w: Array,
    r: Array,
    b: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    *,
    activation_alpha: Reals = (),
    activation_beta: Reals = (),
    activations: Sequence[str] | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> tuple[Array, ...]:
    def make_step(own: Direction) -> Step:
        (f,) = own.activations
        return lambda state, x: (f(_clipped(x + state[0] @ own.recurrence + own.bias, clip)),)

    functions = activations, ["Tanh"], activation_alpha, activation_beta
    return _layer(x, (w, r, b), lengths, [initial_h], make_step, functions, direction, layout)


@operator("GRU")
@in_float32
def gru(
    x: Array,
    w: Array,
    r: Array,
    b: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    *,
    activation_alpha: Reals = (),
    activation_beta: Reals = (),
    activations: Sequence[str] | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> tuple[Array, ...]:
    def make_step(own: Direction) -> Step:
        f, g = own.activations
        cut = 2 * r.shape[-1]  # the update and reset gates come before the candidate
        gate_weights, candidate_weights = own.recurrence[:, :cut], own.recurrence[:, cut:]

        def step(state: State, x: Array) -> State:
            (h,) = state
            gates = f(_clipped(x[:, :cut] + h @ gate_weights + own.bias[:cut], clip))
            update, reset = xp.split(gates, 2, axis=1)
            if linear_before_reset:
                memory = reset * (h @ candidate_weights + own.bias[cut:])
            else:
                memory = (reset * h) @ candidate_weights + own.bias[cut:]
            return ((1 - update) * g(_clipped(x[:, cut:] + memory, clip)) + update * h,)

        return step

    functions = activations, ["Sigmoid", "Tanh"], activation_alpha, activation_beta
    return _layer(x, (w, r, b), lengths, [initial_h], make_step, functions, direction, layout)


@operator("LSTM")
@in_float32
def lstm(
    x: Array,
    w: Array,
    r: Array,
    b: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    initial_c: Array | None = None,
    peepholes: Array | None = None,
    *,
    activation_alpha: Reals = (),
    activation_beta: Reals = (),
    activations: Sequence[str] | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    layout: int = 0,
) -> tuple[Array, ...]:
    def make_step(own: Direction) -> Step:
        f, g, squash = own.activations

        def step(state: State, x: Array) -> State:
            h, cell = state
            sums = xp.split(x + h @ own.recurrence + own.bias, 4, axis=1)

            def gate(number: int, cell: Array) -> Array:
                """In the order input, output, forget."""
                if peepholes is None:
                    return f(_clipped(sums[number], clip))
                peephole = xp.split(peepholes[own.number], 3)[number]
                return f(_clipped(sums[number] + peephole * cell, clip))

            admit = gate(0, cell)
            keep = 1 - admit if input_forget else gate(2, cell)
            cell = keep * cell + admit * g(_clipped(sums[3], clip))
            return gate(1, cell) * squash(cell), cell

        return step

    functions = activations, ["Sigmoid", "Tanh", "Tanh"], activation_alpha, activation_beta
    initial = [initial_h, initial_c]
    return _layer(x, (w, r, b), lengths, initial, make_step, functions, direction, layout)
