"""Times stiff solves and a fit beside diffrax and SciPy, at equal achieved error.

Each system takes the loosest of a list of tolerances at which it comes within the job's error of
SciPy's solution at tight ones. All is in float64.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares, minimize

from runners import Record, take_turns
from systems import Runner
from tables import duration, print_table
from turns import play, start_player

SYSTEMS = ["frit", "diffrax"]
TOLERANCES = np.logspace(-2, -10, 25)
RATES = np.array([0.04, 1e4, 3e7])
DECADES = np.r_[0, np.logspace(-2, 5, 8)]
YEARS = np.linspace(0, 10, 41)
Call = Callable[[float], Any]


def robertson(xp: Any, u: Any, k: Any) -> Any:
    slow, fast, faster = k[0] * u[0], k[1] * u[1] * u[2], k[2] * u[1] ** 2
    return xp.stack([fast - slow, slow - fast - faster, faster])


def lotka_volterra(xp: Any, u: Any, p: Any) -> Any:
    return xp.stack([u[0] * (p[0] - p[1] * u[1]), u[1] * (p[3] * u[0] - p[2])])


def exactly(field: Any, u0: Any, ts: Any, p: Any) -> Any:
    span = ts[[0, -1]]
    return solve_ivp(
        lambda t, u: field(np, u, p), span, u0, "LSODA", ts, rtol=1e-12, atol=1e-16
    ).y.T


class System:
    """The parts of a job that differ. `compile` gives a function that waits for its results."""

    def __init__(self, name: str) -> None:
        self.is_frit = name == "frit"
        self.api: Any
        self.xp: Any
        if self.is_frit:
            import frit

            self.api, self.xp = frit, frit
        else:
            import jax

            jax.config.update("jax_enable_x64", True)
            self.api, self.xp = jax, jax.numpy

    def compile(self, f: Callable[..., Any]) -> Callable[..., Any]:
        compiled = self.api.compile(f) if self.is_frit else self.api.jit(f)
        return lambda *arguments: np.asarray(compiled(*arguments))

    def solve(self, field: Any, u0: Any, ts: Any, p: Any, rtol: Any) -> Any:
        is_stiff = field is robertson
        atol = rtol * (1e-4 if is_stiff else 1e-2)
        if self.is_frit:
            method = "rosenbrock" if is_stiff else "tsit5"
            return self.api.ode.solve(
                lambda u, t, p: field(self.xp, u, p), u0, ts, p, method=method, rtol=rtol, atol=atol
            )
        import diffrax

        return diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, u, p: field(self.xp, u, p)),
            diffrax.Kvaerno5() if is_stiff else diffrax.Tsit5(),
            *(ts[0], ts[-1], None, u0, p),
            saveat=diffrax.SaveAt(ts=ts),
            stepsize_controller=diffrax.PIDController(rtol=rtol, atol=atol),
            throw=False,
        ).ys


class Job(NamedTuple):
    call: Call
    error: Callable[[Any], float]
    allowed: float


def gradient(system: System) -> Job:
    """A loss over Robertson's kinetics, and its gradient by the logarithms of the rates."""
    u0, weights = np.eye(3)[0], np.array([1, 1e4, 0])

    def loss(logs: Any, rtol: Any) -> Any:
        states = system.solve(robertson, u0, DECADES, RATES * system.xp.exp(logs), rtol)
        return ((states * weights) ** 2).sum()

    def both(logs: Any, rtol: Any) -> Any:
        value, slopes = system.api.value_and_grad(loss)(logs, rtol)
        return system.xp.concat([value[None], slopes])

    def true_loss(logs: Any) -> Any:
        return ((exactly(robertson, u0, DECADES, RATES * np.exp(logs)) * weights) ** 2).sum()

    slopes = [(true_loss(e) - true_loss(-e)) / 2e-4 for e in 1e-4 * np.eye(3)]
    wanted, compiled = np.r_[true_loss(0), slopes], system.compile(both)
    return Job(lambda rtol: compiled(np.zeros(3), rtol), lambda x: abs(x / wanted - 1).max(), 1e-5)


def ensemble(system: System) -> Job:
    """The last states of 10,000 such solves, whose rates differ by up to a factor of 4."""
    u0, ts = np.eye(3)[0], DECADES[[0, -1]]
    rates = RATES * 2 ** np.random.default_rng(0).uniform(-1, 1, (10000, 3))

    def last(rates: Any, rtol: Any) -> Any:
        return system.api.vmap(lambda k: system.solve(robertson, u0, ts, k, rtol)[-1])(rates)

    wanted, compiled = [exactly(robertson, u0, ts, k)[-1] for k in rates[:20]], system.compile(last)
    return Job(lambda rtol: compiled(rates, rtol), lambda x: abs(x[:20] / wanted - 1).max(), 1e-5)


def fit(system: System) -> Job:
    """The four rates of Lotka and Volterra's model, from noisy counts, by L-BFGS."""
    u0, truth, start = np.ones(2), np.array([1.5, 1, 3, 1]), np.array([1.3, 0.8, 2.6, 1.1])
    counts = exactly(lotka_volterra, u0, YEARS, truth)
    counts += 0.1 * np.random.default_rng(0).normal(size=counts.shape)

    def misses(p: Any) -> Any:
        return (exactly(lotka_volterra, u0, YEARS, p) - counts).ravel()

    def loss(p: Any, rtol: Any) -> Any:
        return ((system.solve(lotka_volterra, u0, YEARS, p, rtol) - counts) ** 2).sum()

    wanted = least_squares(misses, truth, "3-point", xtol=1e-12, ftol=1e-15).x
    if system.is_frit:
        compiled = system.compile(lambda p, rtol: system.api.optim.minimize(loss, p, rtol).x)
    else:
        both = system.api.jit(system.api.value_and_grad(loss))

        def compiled(p: Any, rtol: Any) -> Any:
            return minimize(both, p, (rtol,), "L-BFGS-B", jac=True).x

    return Job(lambda rtol: compiled(start, rtol), lambda x: abs(x / wanted - 1).max(), 1e-4)


JOBS = {"robertson": gradient, "ensemble": ensemble, "fit": fit}


def start(name: str) -> tuple[Runner, Record]:
    kind, system = name.split()
    job = JOBS[kind](System(system))
    began = time.perf_counter()
    job.call(TOLERANCES[0])
    record = {"first": time.perf_counter() - began}
    for rtol in TOLERANCES:
        record |= {"rtol": rtol, "error": float(job.error(job.call(rtol)))}
        if record["error"] <= job.allowed:
            return Runner(partial(job.call, rtol), lambda: None), record
    raise SystemExit(f"{name} never comes within {job.allowed}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run equations", description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--seconds", type=float, default=0.3, help="for each figure (0.3)")
    parser.add_argument("--turns", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.turns:
        take_turns(start)
        return
    rows = []
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "FRIT_CACHE": "0"}
    for name in options.jobs:
        with ExitStack() as stack:
            players = [
                stack.enter_context(
                    start_player([sys.executable, __file__], environment, f"{name} {system}")
                )
                for system in SYSTEMS
            ]
            play(players, options.seconds)
            records = [player.record() for player in players]
        rows += [
            {
                "Job": name,
                "System": system,
                "Time": duration(record["step"]),
                "Of frit's": f"{record['step'] / records[0]['step']:.1f}",
                "rtol": f"{record['rtol']:.0e}",
                "Error": f"{record['error']:.1e}",
                "First call": duration(record["first"]),
            }
            for system, record in zip(SYSTEMS, records, strict=True)
        ]
    print_table("At equal error", rows)


if __name__ == "__main__":
    main()
