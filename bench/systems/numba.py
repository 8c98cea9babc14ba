"""Kernels written by hand for numba: parallel, with fast math, and an array for each coordinate."""

from typing import Any

import numba
import numpy as np

import call_jobs
from workloads import Array

BLOCK = 400  # trajectories, which take all their steps in the first-level cache

# A Python float would make the arithmetic float64.
SIGMA, RHO, BETA, SOFTENING = np.array(
    [call_jobs.SIGMA, call_jobs.RHO, call_jobs.BETA, call_jobs.SOFTENING], "float32"
)
STEP, HALF_STEP, SIXTH_STEP = (np.float32(call_jobs.LORENZ_STEP / parts) for parts in (1, 2, 6))
STEPS, ZERO, ONE, TWO = call_jobs.LORENZ_STEPS, np.float32(0), np.float32(1), np.float32(2)


def kernel(function: Any, parallel: bool = False) -> Any:
    return numba.njit(function, parallel=parallel, fastmath=True, error_model="numpy")


def parallel_kernel(function: Any) -> Any:
    return kernel(function, parallel=True)


@kernel
def lorenz(x: Any, y: Any, z: Any) -> Any:
    return SIGMA * (y - x), x * (RHO - z) - y, x * y - BETA * z


@kernel
def advance(xs: Array, ys: Array, zs: Array) -> None:
    for _ in range(STEPS):
        for i in range(len(xs)):
            x, y, z = xs[i], ys[i], zs[i]
            x1, y1, z1 = lorenz(x, y, z)
            x2, y2, z2 = lorenz(x + HALF_STEP * x1, y + HALF_STEP * y1, z + HALF_STEP * z1)
            x3, y3, z3 = lorenz(x + HALF_STEP * x2, y + HALF_STEP * y2, z + HALF_STEP * z2)
            x4, y4, z4 = lorenz(x + STEP * x3, y + STEP * y3, z + STEP * z3)
            xs[i] = x + SIXTH_STEP * (x1 + TWO * (x2 + x3) + x4)
            ys[i] = y + SIXTH_STEP * (y1 + TWO * (y2 + y3) + y4)
            zs[i] = z + SIXTH_STEP * (z1 + TWO * (z2 + z3) + z4)


@parallel_kernel
def ensemble(starts: Array) -> Array:
    u = starts.copy()
    for block in numba.prange(-(-u.shape[1] // BLOCK)):
        first, end = block * BLOCK, (block + 1) * BLOCK
        advance(u[0, first:end], u[1, first:end], u[2, first:end])
    return u


@kernel
def force(x: Any, y: Any, z: Any, xs: Array, ys: Array, zs: Array) -> Any:
    along_x = along_y = along_z = ZERO
    for j in range(len(xs)):
        dx, dy, dz = x - xs[j], y - ys[j], z - zs[j]
        inverse = ONE / np.sqrt(dx * dx + dy * dy + dz * dz + SOFTENING)
        weight = inverse * inverse * inverse
        along_x += dx * weight
        along_y += dy * weight
        along_z += dz * weight
    return along_x, along_y, along_z


@parallel_kernel
def nbody(x: Array) -> Array:
    forces = np.empty_like(x)
    for i in numba.prange(x.shape[1]):
        forces[0, i], forces[1, i], forces[2, i] = force(
            x[0, i], x[1, i], x[2, i], x[0], x[1], x[2]
        )
    return forces
