"""Loops on the stand-in driver, whose folder must come first in LD_LIBRARY_PATH."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from test_cuda import count, no_faults, on_gpu, standin  # noqa: F401

import frit

COSTS = (
    "graph_launches",
    "launches",
    "kernels",
    "waits",
    "allocations",
    "instantiations",
    "bytes_to_host",
    "bytes_to_device",
    "bytes_on_device",
)


def cost_of(call: Callable[[], Any]) -> tuple[Any, dict[str, int]]:
    """The result of a second call, and its costs that are not zero."""
    call()
    standin.standin_finish()
    before = {name: count(name) for name in COSTS}
    result = call()
    standin.standin_finish()
    return result, {name: spent for name in COSTS if (spent := count(name) - before[name])}


def network(parameters: list[Any], u: Any) -> Any:
    for index in range(0, len(parameters), 2):
        u = (frit.tanh(u) if index else u) @ parameters[index] + parameters[index + 1]
    return u


def rk4(parameters: list[Any], u0: Any, ts: Any) -> Any:
    def step(u: Any, _: Any) -> Any:
        k1 = network(parameters, u)
        k2 = network(parameters, u + 0.02 * k1)
        k3 = network(parameters, u + 0.02 * k2)
        k4 = network(parameters, u + 0.04 * k3)
        return (u + 0.04 / 6 * (k1 + 2 * k2 + 2 * k3 + k4),) * 2

    return frit.scan(step, u0, length=len(ts))[1]


def tsit5(parameters: list[Any], u0: Any, ts: Any) -> Any:
    return frit.ode.solve(
        lambda u, t, p: network(p, u), u0, ts, parameters, rtol=1e-6, atol=1e-8, max_steps=64
    )


class Training:
    """A field that learns a spiral, with the solve, its gradient and Adam in one function."""

    def __init__(self, solve: Callable[..., Any], widths: list[int], device: str) -> None:
        optimizer = frit.optim.adam(0.01)

        @frit.compile(donate_argnums=0)
        def step(state: Any, u0: Any, ts: Any, targets: Any) -> Any:
            parameters, moments, _ = state
            loss, grads = frit.value_and_grad(
                lambda p: frit.mean((solve(p, u0, ts) - targets) ** 2)
            )(parameters)
            updates, moments = optimizer.update(grads, moments)
            return frit.optim.apply_updates(parameters, updates), moments, loss

        def place(x: Any) -> Any:
            return frit.asarray(np.float32(x), device=device)

        random = np.random.default_rng(0)
        layers = zip(widths, widths[1:], strict=False)
        parameters = [place(random.normal(0, 0.3, s)) for n, m in layers for s in [(n, m), m]]
        ts = np.linspace(0, 1, 8)
        self.inputs = place([1, 0]), place(ts), place(np.stack([np.cos(ts), np.sin(ts)], axis=1))
        self.state = parameters, optimizer.init(parameters), place(0)
        self.step = step

    def advance(self) -> Any:
        self.state = self.step(self.state, *self.inputs)
        return self.state


@pytest.mark.parametrize(("solve", "widths"), [(rk4, [2, 50, 2]), (tsit5, [2, 2])])
def test_a_neural_ode_trains_in_one_graph_launch(solve: Any, widths: list[int]) -> None:
    gpu, cpu = Training(solve, widths, "cuda"), Training(solve, widths, "cpu")
    gpu.advance(), cpu.advance()
    state, costs = cost_of(gpu.advance)
    assert costs.pop("kernels") < 20 and costs == {"graph_launches": 1}
    cpu.advance()
    for actual, expected in zip(*map(frit.tree.leaves, (state, cpu.advance())), strict=True):
        np.testing.assert_allclose(np.asarray(actual), np.asarray(expected), rtol=2e-3, atol=1e-6)
    for target in ("cuda:sm_75", "cuda:sm_90"):
        report = gpu.step.explain(gpu.state, *gpu.inputs, target=target).report
        assert set(re.findall(r"(\d+) bytes spilled", report)) == {"0"}


def test_the_gradient_of_an_ensemble_agrees_with_the_cpu() -> None:
    @frit.compile
    @frit.grad
    def slopes(parameters: list[Any], starts: Any, ts: Any) -> Any:
        return frit.sum(frit.vmap(lambda u0: tsit5(parameters, u0, ts))(starts))

    random = np.random.default_rng(0)
    *parameters, starts = (random.normal(0, 0.5, s) for s in [(2, 9), 9, (9, 2), 2, (6, 2)])
    arguments = parameters, starts, np.linspace(0, 0.2, 3)
    on_device = slopes(*frit.tree.map(on_gpu, arguments))
    for actual, expected in zip(on_device, slopes(*arguments), strict=True):
        np.testing.assert_allclose(np.asarray(actual), np.asarray(expected), rtol=1e-7)


def test_derivatives_through_switches_in_time_and_in_the_state() -> None:
    def end(when: Any) -> Any:
        def field(u: Any, t: Any, _: Any) -> Any:
            return frit.where(t < when, 2, frit.where(u < 3, 1, 0.5))

        return frit.ode.solve(field, np.float64(0), [0, 4], max_steps=200)[-1]

    slopes = frit.compile(frit.vmap(frit.grad(end)))(on_gpu(np.array([0.5, 1, 2, 5])))
    np.testing.assert_allclose(np.asarray(slopes), [0.5, 0.5, 1.5, 0], atol=1e-5)


def test_control_flow_nests_and_has_gradients() -> None:
    def total(x: Any, xs: Any) -> Any:
        def step(u: Any, y: Any) -> Any:
            u = frit.while_loop(lambda v: v < 10, lambda v: v * x, u, max_steps=8)
            u = frit.cond(y > 0, lambda: u / 8, lambda: u / 16)
            return u, u

        return frit.sum(frit.scan(step, frit.ones_like(x), xs)[1])

    # The states are x^4 / 8, x^7 / 128 and x^11 / 1024.
    function, arguments = frit.compile(frit.value_and_grad(total)), (np.float32(2), [1, -1, 1])
    x, xs = map(on_gpu, arguments)
    (value, slope), costs = cost_of(lambda: function(x, xs))
    assert (float(value), float(slope)) == (2 + 1 + 2, 4 + 3.5 + 11)
    assert set(costs) == {"graph_launches", "kernels"}


def test_special_functions_and_draws_agree_with_the_cpu() -> None:
    def total(a: Any, key: Any) -> Any:
        draws = frit.random.gamma(key, a) + frit.random.poisson(key, 8 * a)
        return frit.sum(frit.special.gammainc(a, draws / 8) + frit.special.gammaln(a))

    function = frit.compile(frit.value_and_grad(total))
    arguments = np.float32([0.3, 1, 4]), frit.random.key(0)
    results = zip(function(*map(on_gpu, arguments)), function(*arguments), strict=True)
    for actual, expected in results:
        np.testing.assert_allclose(np.asarray(actual), expected, rtol=1e-5)


def test_too_many_steps_are_reported_at_the_next_read() -> None:
    halve = frit.compile(lambda x: frit.while_loop(lambda v: v > 1, lambda v: v / 2, x, 4))
    assert float(halve(on_gpu(16.0))) == 1
    result = halve(on_gpu(32.0))
    with pytest.raises(Exception, match="max_steps"):
        float(result)


def test_a_loop_outside_a_compiled_function_stays_on_the_device() -> None:
    last, sums = frit.scan(lambda s, x: (s + x,) * 2, on_gpu(0.0), on_gpu([1.0, 2.0, 3.0]))
    assert (sums.device, sums.tolist(), float(last)) == ("cuda:0", [1, 3, 6], 6)


@pytest.mark.parametrize(("lanes", "blocks"), [(5, "1 block"), (2400, "up to")])
def test_an_ensemble_is_one_kernel(lanes: int, blocks: str) -> None:
    """The trajectories decay at different rates, and so take different numbers of steps."""

    def final(rate: Any) -> Any:
        u0, ts = frit.asarray([1.0, 2.0]), frit.asarray([0.0, 1.0])
        return frit.ode.solve(lambda u, t, k: -k * u, u0, ts, rate, rtol=1e-4, max_steps=16)[-1]

    rates = np.linspace(0.1, 3, lanes, dtype=np.float32)
    ensemble, argument = frit.compile(frit.vmap(final)), on_gpu(rates)
    states, costs = cost_of(lambda: ensemble(argument))
    np.testing.assert_allclose(np.asarray(states), np.exp(-rates)[:, None] * [1, 2], rtol=1e-3)
    assert costs.pop("kernels") < 16 and costs == {"graph_launches": 1}
    report = ensemble.explain(argument).report
    assert re.search(rf"on {blocks}.*, 0 bytes spilled\n  #\d+ loop of", report), report
