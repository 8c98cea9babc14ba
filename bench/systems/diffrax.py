"""JAX with diffrax's solver."""

import diffrax

from systems import ATOL, MAX_STEPS, RTOL, Function, Layer
from systems.jax import Jax
from workloads import Array


class Diffrax(Jax):
    def solve(self, field: Function, layers: list[Layer], u0: Array, ts: Array) -> Array:
        """Tsit5 in its fastest form: it keeps every step for the gradient, and raises no errors."""
        return diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, u, p: field(p, u)),
            diffrax.Tsit5(),
            t0=ts[0],
            t1=ts[-1],
            dt0=None,
            y0=u0,
            args=layers,
            saveat=diffrax.SaveAt(ts=ts),
            stepsize_controller=diffrax.PIDController(RTOL, ATOL),
            adjoint=diffrax.RecursiveCheckpointAdjoint(checkpoints=MAX_STEPS),
            max_steps=MAX_STEPS,
            throw=False,
        ).ys
