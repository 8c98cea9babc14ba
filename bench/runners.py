"""Times one workload on one system, from Python, and prints a line of JSON.

Usage: runners.py frit|jax|diffrax|torch|torch.compile WORKLOAD_JSON SECONDS [TORCH_DEVICE]

JAX takes its device from JAX_PLATFORMS.
"""

import functools
import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # NumPy's, frit's, JAX's or PyTorch's

CHECKED_STEPS = 5
WARM_UP_STEPS = 3  # so that the checked steps include replays of a CUDA graph
MIN_SAMPLES = 5
SAMPLE_SECONDS = 2e-3
RATE, BETA1, BETA2, EPSILON = 1e-3, 0.9, 0.999, 1e-8
RK4_STEP = 0.04
RTOL, ATOL = 1e-6, 1e-8
MAX_STEPS = 64


@dataclass
class Workload:
    """A training step or, with no widths, the elementwise chain.

    With a solver, the network is the field of an ODE, and `batch` counts the times of a trajectory.
    """

    batch: int
    activation: str
    loss: str
    widths: list[int]
    solver: str = ""  # "rk4" or "adaptive"


@dataclass
class Runner:
    """`step` may return before its work is done; `wait` waits, and returns the running total."""

    step: Callable[[], None]
    wait: Callable[[], Array]


def random_bits(stream: int, count: int) -> Array:
    """The same bits as in workload.c."""
    bits: Array = np.arange(count, dtype=np.uint32) + np.uint32((stream + 1) * 0x9E3779B9 % 2**32)
    bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B)
    bits = (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)
    return bits >> 8


def uniform(stream: int, shape: tuple[int, ...], bound: float) -> Array:
    values = (random_bits(stream, int(np.prod(shape))) * 2.0**-23 - 1) * bound
    return values.astype(np.float32).reshape(shape)


def times(workload: Workload) -> Array:
    if workload.solver == "rk4":
        return RK4_STEP * np.arange(1, workload.batch + 1, dtype=np.float32)
    return np.linspace(0, 1, workload.batch, dtype=np.float32)


def spiral(ts: Array) -> list[Array]:
    """A first state, and targets that a field can fit. So training settles, and an adaptive solver
    has as much to do in a system that has trained for longer."""
    targets = np.exp(-0.1 * ts)[:, None] * np.stack([np.cos(2 * ts), np.sin(2 * ts)], axis=1)
    return [np.array([1, 0], np.float32), targets]


def rk4_step(field: Callable[[Array], Array], u: Array) -> Array:
    k1 = field(u)
    k2 = field(u + RK4_STEP / 2 * k1)
    k3 = field(u + RK4_STEP / 2 * k2)
    k4 = field(u + RK4_STEP * k3)
    return u + RK4_STEP / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


def rk4_scan(
    scan: Callable[..., Any], field: Callable[[Array], Array], u0: Array, steps: int
) -> Array:
    return scan(lambda u, _: (rk4_step(field, u),) * 2, u0, length=steps)[1]


def starting_data(workload: Workload) -> tuple[list[Array], list[Array]]:
    """The parameters and the inputs."""
    batch, widths = workload.batch, workload.widths
    if not widths:
        return [], [uniform(stream, (batch,), 1) for stream in range(3)]
    parameters = []
    for layer, shape in enumerate(zip(widths, widths[1:], strict=False)):
        parameters.append(uniform(2 + 2 * layer, shape, (3 / shape[0]) ** 0.5))
        parameters.append(uniform(3 + 2 * layer, shape[1:], 0.1))
    if workload.solver:
        return parameters, spiral(times(workload))
    if workload.loss == "cross_entropy":
        targets = (random_bits(1, batch) % widths[-1]).astype(np.int32)
    else:
        targets = uniform(1, (batch, widths[-1]), 1)
    return parameters, [uniform(0, (batch, widths[0]), 1), targets]


def frit_runner(workload: Workload) -> Runner:
    """The whole step is one compiled function, with its state donated."""
    import frit

    optimizer = frit.optim.adam(RATE, BETA1, BETA2, EPSILON)

    def activate(x: Array) -> Array:
        return getattr(frit if workload.activation == "tanh" else frit.nn, workload.activation)(x)

    def network(parameters: list[Array], x: Array) -> Array:
        for index in range(0, len(parameters), 2):
            x = activate(x) if index else x
            x = x @ parameters[index] + parameters[index + 1]
        return x

    def loss_of(parameters: list[Array], x: Array, y: Array) -> Array:
        model = functools.partial(network, parameters)
        if workload.solver == "adaptive":
            x = frit.ode.solve(
                lambda u, t, _: model(u),
                x,
                times(workload),
                rtol=RTOL,
                atol=ATOL,
                max_steps=MAX_STEPS,
            )
        else:
            x = rk4_scan(frit.scan, model, x, workload.batch) if workload.solver else model(x)
        return frit.mean((x - y) ** 2) if workload.loss == "mse" else frit.nn.cross_entropy(x, y)

    def train(state: tuple[Array, ...], x: Array, y: Array) -> tuple[Array, ...]:
        total, parameters, moments = state
        loss, gradients = frit.value_and_grad(loss_of)(parameters, x, y)
        updates, moments = optimizer.update(gradients, moments)
        return total + loss, frit.optim.apply_updates(parameters, updates), moments

    def chain(state: tuple[Array], a: Array, b: Array, y: Array) -> tuple[Array]:
        return (state[0] + frit.sum((frit.tanh(a * b + 0.5) * frit.nn.sigmoid(b) - y) ** 2),)

    parameters, inputs = frit.tree.map(frit.asarray, starting_data(workload))
    total = frit.zeros(())
    state = (total, parameters, optimizer.init(parameters)) if parameters else (total,)
    compiled = frit.compile(train if parameters else chain, donate_argnums=0)

    def step() -> None:
        nonlocal state
        state = compiled(state, *inputs)

    return Runner(step, lambda: state[0])


def jax_solver() -> Callable[..., Array]:
    from jax.experimental.ode import odeint

    def solve(field: Callable[..., Array], parameters: list[Array], u0: Array, ts: Array) -> Array:
        return odeint(lambda u, t, p: field(p, u), u0, ts, parameters, rtol=RTOL, atol=ATOL)

    return solve


def diffrax_solver() -> Callable[..., Array]:
    """Tsit5 in its fastest form: it keeps every step for the gradient, and raises no errors."""
    import diffrax

    def solve(field: Callable[..., Array], parameters: list[Array], u0: Array, ts: Array) -> Array:
        return diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, u, p: field(p, u)),
            diffrax.Tsit5(),
            t0=ts[0],
            t1=ts[-1],
            dt0=None,
            y0=u0,
            args=parameters,
            saveat=diffrax.SaveAt(ts=ts),
            stepsize_controller=diffrax.PIDController(RTOL, ATOL),
            adjoint=diffrax.RecursiveCheckpointAdjoint(checkpoints=MAX_STEPS),
            max_steps=MAX_STEPS,
            throw=False,
        ).ys

    return solve


def jax_runner(workload: Workload, solve: Callable[..., Array]) -> Runner:
    """The whole step is one jit, with its state donated."""
    import jax
    import jax.numpy as jnp

    def network(parameters: list[Array], x: Array) -> Array:
        for index in range(0, len(parameters), 2):
            x = getattr(jax.nn, workload.activation)(x) if index else x
            x = x @ parameters[index] + parameters[index + 1]
        return x

    def loss_of(parameters: list[Array], x: Array, y: Array) -> Array:
        model = functools.partial(network, parameters)
        if workload.solver == "adaptive":
            x = solve(network, parameters, x, times(workload))
        else:
            x = rk4_scan(jax.lax.scan, model, x, workload.batch) if workload.solver else model(x)
        if workload.loss == "mse":
            return jnp.mean((x - y) ** 2)
        picked = jnp.take_along_axis(x, y[:, None], axis=1)[:, 0]
        return jnp.mean(jax.nn.logsumexp(x, axis=1) - picked)

    def train(state: tuple[Array, ...], x: Array, y: Array) -> tuple[Array, ...]:
        total, count, parameters, means, squares = state
        loss, gradients = jax.value_and_grad(loss_of)(parameters, x, y)
        count += 1
        means = jax.tree.map(lambda m, g: BETA1 * m + (1 - BETA1) * g, means, gradients)
        squares = jax.tree.map(lambda v, g: BETA2 * v + (1 - BETA2) * g * g, squares, gradients)
        rate, scale = RATE / (1 - BETA1**count), 1 / (1 - BETA2**count)
        parameters = jax.tree.map(
            lambda p, m, v: p - rate * m / (jnp.sqrt(v * scale) + EPSILON),
            parameters,
            means,
            squares,
        )
        return total + loss, count, parameters, means, squares

    def chain(state: tuple[Array], a: Array, b: Array, y: Array) -> tuple[Array]:
        return (state[0] + jnp.sum((jnp.tanh(a * b + 0.5) * jax.nn.sigmoid(b) - y) ** 2),)

    parameters, inputs = starting_data(workload)
    zeros = [np.zeros_like(parameter) for parameter in parameters]
    start = (np.float32(0), np.int32(0), parameters, zeros, zeros)
    state, inputs = jax.block_until_ready(
        jax.tree.map(jnp.array, (start if parameters else start[:1], inputs))
    )
    compiled = jax.jit(train if parameters else chain, donate_argnums=0)

    def step() -> None:
        nonlocal state
        state = compiled(state, *inputs)

    return Runner(step, lambda: jax.block_until_ready(state)[0])


def as_cuda_graph(step: Callable[[], object]) -> Callable[[], None]:
    """The first steps run on a side stream, as a capture requires. The rest replay a graph."""
    import torch

    graph, side, calls = torch.cuda.CUDAGraph(), torch.cuda.Stream(), 0

    def graphed_step() -> None:
        nonlocal calls
        calls += 1
        if calls <= WARM_UP_STEPS:
            torch.cuda.synchronize()
            with torch.cuda.stream(side):
                step()
            torch.cuda.synchronize()
            return
        if calls == WARM_UP_STEPS + 1:
            with torch.cuda.graph(graph, stream=side):
                step()
        graph.replay()

    return graphed_step


def torch_runner(workload: Workload, compiled: bool, device: str) -> Runner:
    """Adam is fused. If `compiled`, the loss and its gradients go through torch.compile."""
    import torch
    import torch.nn.functional as functional

    torch.set_flush_denormal(True)  # as frit and JAX do; before there are threads to inherit it
    arrays, batch = starting_data(workload)
    parameters = [torch.tensor(x.T.copy(), device=device, requires_grad=True) for x in arrays]
    inputs = [
        torch.tensor(x.astype(np.int64) if x.dtype == np.int32 else x).to(device) for x in batch
    ]
    total = torch.zeros((), device=device)
    on_gpu = device != "cpu"

    def activate(x: Array) -> Array:
        if workload.activation == "gelu":
            return functional.gelu(x, approximate="tanh")
        return getattr(functional, workload.activation)(x)

    def network(x: Array) -> Array:
        for index in range(0, len(parameters), 2):
            x = functional.linear(activate(x) if index else x, *parameters[index : index + 2])
        return x

    def trajectory(u: Array) -> Array:
        return torch.stack([u := rk4_step(network, u) for _ in range(workload.batch)])

    def loss(x: Array, y: Array) -> Array:
        x = trajectory(x) if workload.solver else network(x)
        return (functional.mse_loss if workload.loss == "mse" else functional.cross_entropy)(x, y)

    def chain(a: Array, b: Array, y: Array) -> Array:
        return torch.sum((torch.tanh(a * b + 0.5) * torch.sigmoid(b) - y) ** 2)

    loss_of: Callable[..., Array] = loss if parameters else chain
    if compiled:
        from torch._inductor.cpu_vec_isa import pick_vec_isa

        if not on_gpu and not pick_vec_isa():
            sys.exit("torch.compile finds no vector instructions here, so its times would mislead")
        loss_of = torch.compile(loss_of)

    def runner_of(step: Callable[[], None]) -> Runner:
        return Runner(as_cuda_graph(step), total.item) if on_gpu else Runner(step, lambda: total)

    if not parameters:
        return runner_of(lambda: total.add_(loss_of(*inputs)))
    optimizer = torch.optim.Adam(
        parameters, RATE, (BETA1, BETA2), EPSILON, fused=True, capturable=on_gpu
    )

    def step() -> None:
        optimizer.zero_grad()
        value = loss_of(*inputs)
        value.backward()
        optimizer.step()
        total.add_(value.detach())

    return runner_of(step)


def sample(runner: Runner, steps: int) -> float:
    """The mean time of a step."""
    start = time.perf_counter()
    for _ in range(steps):
        runner.step()
    runner.wait()
    return (time.perf_counter() - start) / steps


def measure(runner: Runner, seconds: float) -> dict[str, object]:
    first_call = sample(runner, 1)
    totals = [float(runner.wait())]
    while len(totals) < CHECKED_STEPS:
        runner.step()
        totals.append(float(runner.wait()))
    steps = 1
    while sample(runner, steps) * steps < SAMPLE_SECONDS:
        steps *= 2
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while len(samples) < MIN_SAMPLES or time.perf_counter() < end:
        samples.append(sample(runner, steps))
    return {"totals": totals, "first_call": first_call, "step": statistics.median(samples)}


def main() -> None:
    system, description, seconds, device = [*sys.argv[1:], "cpu"][:4]
    workload = Workload(**json.loads(description))
    if system.startswith("torch"):
        runner = torch_runner(workload, compiled=system != "torch", device=device)
    elif system == "frit":
        runner = frit_runner(workload)
    else:
        runner = jax_runner(workload, {"jax": jax_solver, "diffrax": diffrax_solver}[system]())
    print(json.dumps(measure(runner, float(seconds))))


if __name__ == "__main__":
    main()
