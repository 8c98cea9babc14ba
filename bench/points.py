"""The points of the sweep: shapes that nothing was tuned for, in families."""

import functools
import importlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from runners import training_runner
from systems import Function, Runner, System, repeating
from workloads import WORKLOADS, Array, Workload, labels, uniform, with_dtype

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Point:
    name: str
    start: Callable[[System], Runner]
    flops: float = 0  # if it is a large square product of float32, which is held to the peak
    start_numpy: Callable[[], Runner] | None = None  # if it has a form in NumPy or SciPy


@dataclass(frozen=True)
class Indices:
    count: int
    limit: int


@dataclass(frozen=True)
class Positive:
    """Numbers from 1 to 3, for functions that are not defined about 0."""

    shape: Shape


@dataclass(frozen=True)
class Definite:
    """Well-conditioned square matrices. With their rows reversed, they need pivoting."""

    shape: Shape
    is_reversed: bool = False


Operand = Shape | Indices | Positive | Definite


def show(*shapes: Shape) -> str:
    return " and ".join("x".join(map(str, shape)) or "scalar" for shape in shapes)


def scipy(module: str) -> Any:
    """Only the peers' Python need have it."""
    return importlib.import_module(f"scipy.{module}")


def call(
    name: str,
    function: Function,
    *operands: Operand,
    dtype: str = "float32",
    numpy: Function | None = None,
) -> Point:
    """`function(system, *arrays)` on random arrays, and `numpy(*arrays)` in NumPy or SciPy."""

    def array(stream: int, operand: Operand) -> Array:
        if isinstance(operand, Indices):
            return labels(stream, (operand.count,), operand.limit)
        if isinstance(operand, Positive):
            return uniform(stream, operand.shape) + 2
        if isinstance(operand, Definite):
            x, side = uniform(stream, operand.shape), operand.shape[-1]
            x = (x + x.mT) / (4 * side**0.5) + np.eye(side, dtype=x.dtype)
            return x[..., ::-1, :].copy() if operand.is_reversed else x
        return uniform(stream, operand)

    def arrays() -> list[Array]:
        return with_dtype(list(itertools.starmap(array, enumerate(operands))), dtype)

    return Point(
        name if dtype == "float32" else f"{name}, {dtype}",
        lambda system: system.repeat(functools.partial(function, system), arrays()),
        start_numpy=(lambda: repeating(numpy, arrays(), np.asarray)) if numpy else None,
    )


def training(workload: Workload) -> Point:
    words = [f"{workload.model} {'-'.join(map(str, workload.widths))}", f"batch {workload.batch}"]
    words += [f"length {workload.length}"] if workload.length else []
    words += [workload.activation, workload.loss] if workload.model == "mlp" else []
    words += [workload.dtype] if workload.dtype != "float32" else []
    return Point(", ".join(words), functools.partial(training_runner, workload=workload))


def product(
    rows: int, depth: int, columns: int, form: str = "NN", batch: Shape = (), dtype: str = "float32"
) -> Point:
    """In the form, T marks an operand that is stored transposed."""
    left, right = (mark == "T" for mark in form)
    shapes = (rows, depth)[:: -1 if left else 1], (depth, columns)[:: -1 if right else 1]
    point = call(
        f"{show((*batch, rows, depth))} @ {show((*batch, depth, columns))}, {form}",
        lambda _, a, b: (a.mT if left else a) @ (b.mT if right else b),
        *(batch + shape for shape in shapes),
        dtype=dtype,
    )
    is_large_square = rows == depth == columns >= 1000 and dtype == "float32"
    return replace(point, flops=2 * rows**3) if is_large_square else point


def matmul(full: bool) -> Iterator[Point]:
    forms = ["NN", "NT", "TN", "TT"]
    for side in [1, 2, 7, 16, 31, 64, 127, 256, 509, 1024, 1531, 2048]:
        for form in forms if full or side in (127, 1024) else forms[:1]:
            yield product(side, side, side, form)
    for side in [31, 257, 1024]:
        yield product(side, side, side, dtype="float64")
    for thin in [1, 2, 3, 5, 10, 17, 33] if full else [1, 3, 17]:
        for form in forms if full or thin != 17 else forms[:1]:
            yield product(thin, 1021, 1024, form)
            yield product(1021, 1024, thin, form)
        yield product(1021, thin, 1024)
        yield product(thin, 8192, thin, "TN")
        yield product(8192, thin, thin)
    yield product(509, 8192, 509, "TN")  # too deep to keep its left operand packed
    for batch, side in [(4096, 3), (509, 16), (64, 61), (5, 256)]:
        for form in forms if full else forms[:2]:
            yield product(side, side, side, form, (batch,))


def mlp(full: bool) -> Iterator[Point]:
    def step(width: int, batch: int, activation: str = "relu", dtype: str = "float32") -> Point:
        widths = (width, width, width, min(width, 7))
        loss = "cross_entropy" if width > 1 and batch % 2 else "mse"
        return training(Workload("mlp", batch, widths, activation, loss, dtype=dtype))

    widths, batches = [1, 3, 13, 67, 251, 769, 2048], [1, 7, 128, 1021, 8192]
    for (i, width), (j, batch) in itertools.product(enumerate(widths), enumerate(batches)):
        if width * batch < 2**22 and (full or (i + j) % 2 == 0):
            yield step(width, batch)
    for activation in ["tanh", "silu", "softplus", "gelu"]:
        yield step(97, 509, activation)
    yield step(97, 16)  # a second thread would spend its time fetching the updated weights
    for width, batch in [(13, 64), (251, 509)]:
        yield step(width, batch, "tanh", "float64")


def reduce(full: bool) -> Iterator[Point]:
    def along(shape: Shape, axis: int) -> Iterator[Point]:
        where = f"{show(shape)} along {axis}"
        yield call(f"sum of {where}", lambda _, x: x.sum(axis=axis), shape)
        if full or len(shape) == 2:
            yield call(f"max of {where}", lambda system, x: system.maximum(x, axis), shape)
        if full or shape == (2039, 2048):
            yield call(f"sum of {where}", lambda _, x: x.sum(axis=axis), shape, dtype="float64")

    def transposed_sum(_: System, x: Array, axis: int) -> Array:
        return x.mT.sum(axis=axis)

    shapes = [
        (2**22,),
        (2039, 2048),
        (2**20, 3),
        (3, 2**20),
        (61, 67),
        (127, 131, 137),
        (8192, 5, 7),
    ]
    for shape in shapes:
        for axis in range(len(shape)):
            yield from along(shape, axis)
    for axis in [0, 1]:
        name = f"sum of 1021x1024, transposed, along {axis}"
        yield call(name, functools.partial(transposed_sum, axis=axis), (1021, 1024))


def broadcast(full: bool) -> Iterator[Point]:
    for rows, columns in [(2039, 2048), (2**19, 3), (3, 2**19), (61, 67)]:
        whole, row, column = (rows, columns), (columns,), (rows, 1)
        for shapes in [(whole, whole), (whole, row), (whole, column), (column, row)]:
            for dtype in ["float32", "float64"] if full or rows == 2039 else ["float32"]:
                yield call(
                    f"product of {show(*shapes)}", lambda _, a, b: a * b, *shapes, dtype=dtype
                )
    crossed = (127, 1, 137), (131, 1)
    yield call(f"product of {show(*crossed)}", lambda _, a, b: a * b, *crossed)
    flat = (4001, 25), (25,)
    yield call(f"product of {show(*flat)}, flattened", lambda _, a, b: (a * b).reshape(-1), *flat)


def elementwise(full: bool) -> Iterator[Point]:
    def point(name: str, dtype: str) -> Point:
        shape = 1021, 1024
        first = Positive(shape) if name in of_positives else shape
        operands = [first, shape] if name in binary else [first]
        return call(name, lambda system, *x: system.elementwise(name, *x), *operands, dtype=dtype)

    binary = ["pow", "atan2", "hypot", "remainder", "floor_divide", "logaddexp"]
    of_positives = ["sqrt", "log", "log2", "log10", "acosh", "pow"]
    names = ["exp", "log", "sin", "asin", "pow", "atan2", "remainder"]
    if full:
        # Not atan, which JAX 0.10.2 gets wrong on an array this large. frit builds it from atan2.
        names += ["sqrt", "expm1", "log1p", "log2", "log10", "erf", "cos", "tan", "acos"]
        names += ["sinh", "cosh", "tanh", "asinh", "acosh", "atanh"]
        names += ["hypot", "floor_divide", "logaddexp"]
    yield from itertools.starmap(point, itertools.product(names, ["float32", "float64"]))


def complex_numbers(full: bool) -> Iterator[Point]:
    def point(name: str, function: Function, *shapes: Shape, dtype: str) -> Point:
        def arrays() -> list[Array]:
            parts = [uniform(i, (2, *shape)) for i, shape in enumerate(shapes)]
            return [(re + 1j * im).astype(dtype) for re, im in parts]

        return Point(
            f"{name} of {show(*shapes)}, {dtype}",
            lambda system: system.repeat(functools.partial(function, system.elementwise), arrays()),
            start_numpy=lambda: repeating(
                functools.partial(function, lambda name, x: getattr(np, name)(x)),
                arrays(),
                np.asarray,
            ),
        )

    for dtype in ["complex64", "complex128"]:
        for shape in [(61, 64), (1021, 1024)]:
            yield point("multiply", lambda _, a, b: a * b, shape, shape, dtype=dtype)
        yield point("divide", lambda _, a, b: a / b, (1021, 1024), (1021, 1024), dtype=dtype)
        for name in ["exp", "abs", "log", "sqrt", "tanh", "asin"][: None if full else 2]:
            yield point(name, lambda apply, z, name=name: apply(name, z), (1021, 1024), dtype=dtype)
        yield point("sum", lambda _, z: z.sum(), (1021, 1024), dtype=dtype)
        for side in [64, 500]:
            yield point("matmul", lambda _, a, b: a @ b, (side, side), (side, side), dtype=dtype)
        yield point("matmul", lambda _, a, b: a @ b, (1000, 1000), (1000,), dtype=dtype)


def special(full: bool) -> Iterator[Point]:
    def point(name: str, dtype: str) -> Point:
        def function(system: System, x: Array) -> Array:
            return system.special(name, *operands[name](x))

        def numpy(x: Array) -> Array:
            return getattr(scipy("special"), name)(*operands[name](x))

        return call(name, function, (509, 512), dtype=dtype, numpy=numpy)

    operands: dict[str, Callable[[Array], list[Array]]] = {
        "erfinv": lambda x: [0.999 * x],
        "log_ndtr": lambda x: [9 * x],
        "gammaln": lambda x: [9 * x + 9.1],
        "i0e": lambda x: [19 * x],
        "gammainc": lambda x: [9 * x + 9.1, 19 * x * x],
    }
    if full:
        operands |= {
            "erfc": lambda x: [4 * x],
            "ndtri": lambda x: [0.499 * x + 0.5],
            "digamma": lambda x: [9 * x + 9.1],
            "logit": lambda x: [0.499 * x + 0.5],
            "xlogy": lambda x: [x, x + 2],
        }
    yield from itertools.starmap(point, itertools.product(operands, ["float32", "float64"]))


def transpose(full: bool) -> Iterator[Point]:
    def point(shape: Shape, axes: Shape) -> Point:
        return call(f"{show(shape)} to {axes}", lambda system, x: system.permute(x, axes), shape)

    for shape in [(2048, 2048), (1021, 1531), (2**19, 3), (3, 2**19), (61, 67)]:
        yield point(shape, (1, 0))
    for cube in [(127, 131, 137), (64, 128, 32)] if full else [(127, 131, 137)]:
        for axes in list(itertools.permutations(range(3)))[1:]:
            yield point(cube, axes)


def concat(_: bool) -> Iterator[Point]:
    def point(count: int, shape: Shape, axis: int) -> Point:
        name = f"{count} of {show(shape)} along {axis}"
        return call(name, lambda system, *x: system.concat(x, axis), *[shape] * count)

    # Each is on one side of a threshold between copying the pieces and choosing among them.
    for count, shape, axis in [
        (4, (251, 101), 0),
        (8, (512, 40), 1),
        (12, (48, 5), 1),
        (8, (10007, 1), 1),
    ]:
        yield point(count, shape, axis)


def gather(full: bool) -> Iterator[Point]:
    def take(shape: Shape, axis: int, count: int) -> Point:
        name, indices = f"take {count} of {show(shape)} along {axis}", Indices(count, shape[axis])
        return call(name, lambda system, x, at: system.take(x, at, axis), shape, indices)

    def lookups(table: Shape, count: int) -> Point:
        def start(system: System) -> Runner:
            return system.train(
                lambda tables, at, y: system.mean_squared_error(system.embed(tables[0], at), y),
                [uniform(0, table)],
                [labels(1, (count,), table[0]), uniform(2, (count, table[1]))],
                tables=1,
            )

        return Point(f"training a table of {show(table)} on {count} rows", start)

    for count in [1, 61, 8192] if full else [61, 8192]:
        for shape in [(2**20,), (50021, 3), (50021, 64), (251, 769)]:
            yield take(shape, 0, count)
        yield take((251, 769), 1, count)
    for table, count in [((13, 3), 8192), ((251, 127), 8192), ((50021, 64), 1021)]:
        yield lookups(table, count)


def rows(full: bool) -> Iterator[Point]:
    def softmax(shape: Shape, axis: int) -> Point:
        name = f"softmax of {show(shape)} along {axis}"
        return call(name, lambda system, x: system.softmax(x, axis), shape)

    for shape in [(2**17, 3), (8192, 10), (8192, 127), (1021, 2048), (7, 50021)]:
        yield softmax(shape, 1)
        if full or shape == (8192, 127):
            yield softmax(shape, 0)
        operands = shape, shape[1:], shape[1:]
        yield call(f"layer norm of {show(shape)}", lambda s, *x: s.layer_norm(*x), *operands)
    crossed = (1021, 1024), (1024, 1021)
    name = f"softmax of the sum of {show(*crossed)}, one transposed"
    yield call(name, lambda system, x, y: system.softmax(x.mT + y, 1), *crossed)


def order(full: bool) -> Iterator[Point]:
    def along(name: str, shape: Shape, axis: int, dtype: str = "float32") -> Point:
        stable = {"stable": True} if name == "argsort" else {}  # equal values cannot be told apart
        return call(
            f"{name} of {show(shape)} along {axis}",
            lambda system, x: system.along(name, x, axis),
            shape,
            dtype=dtype,
            numpy=functools.partial(getattr(np, name), axis=axis, **stable),
        )

    def top(shape: Shape, k: int) -> Point:
        return call(f"top {k} of {show(shape)}", lambda system, x: system.top_k(x, k), shape)

    shapes: list[Shape] = [(100,), (10007,), (10**6,), (50021, 3), (8192, 13), (1021, 251)]
    for name in ["sort", "argsort", "cumsum"]:
        for shape in shapes + [(10**7,)] * full:
            yield along(name, shape, -1)
        yield along(name, (251, 1021), 0)
        yield along(name, (251, 1021), 0, "float64")
        yield along(name, (100003,), -1, "float64")
    yield from itertools.starmap(top, [((10**6,), 100), ((61, 50021), 50), ((8192, 61), 4)])


def kalman_gradient(system: System, *model: Array) -> Array:
    """Of a filter's negative log likelihood, by the transition of its states."""
    _, sensor, noise, sensor_noise, observations = model

    def loss(transition: Array) -> Array:
        def step(state: tuple[Array, ...], observed: Array) -> tuple[Array, ...]:
            mean, covariance, total = state
            mean, covariance = transition @ mean, transition @ covariance @ transition.mT + noise
            surprise, spread = (
                observed - sensor @ mean,
                sensor @ covariance @ sensor.mT + sensor_noise,
            )
            gain = system.linalg("solve", spread, sensor @ covariance).mT
            total = total + surprise @ system.linalg("solve", spread, surprise)
            total = total + system.linalg("slogdet", spread)[1]
            return mean + gain @ surprise, covariance - gain @ spread @ gain.mT, total

        return system.fold(step, (0 * noise[0], noise, 0 * noise[0, 0]), observations)[2]

    return system.grad(loss)(model[0] / 2)


def solving(full: bool) -> Iterator[Point]:
    def point(name: str, shape: Shape, columns: int = 0, dtype: str = "float32") -> Point:
        def chosen(result: Array) -> Array:
            return result[name == "slogdet"] if name in ("lu_factor", "slogdet") else result

        def numpy(*x: Array) -> Array:
            """NumPy computes in float64, but has the shorter way in."""
            if hasattr(np.linalg, name) and (shape[-1] < 32 or name == "slogdet"):
                return chosen(getattr(np.linalg, name)(*x))
            options = {"cholesky": {"lower": True}, "solve": {"assume_a": "general"}}.get(name, {})
            unchecked = {} if name == "expm" else {"check_finite": False}
            return chosen(getattr(scipy("linalg"), name)(*x, **options, **unchecked))

        sides = [(*shape[:-1], columns)] if columns else []
        return call(
            f"{name} of {show(shape, *sides)}",
            lambda system, *x: chosen(system.linalg(name, *x)),
            Definite(shape, name not in ("cholesky", "solve_triangular")),
            *sides,
            dtype=dtype,
            numpy=numpy,
        )

    for side in (
        [4, 8, 9, 16, 31, 64, 127, 256, 509, 1024, 2048] if full else [4, 16, 127, 509, 2048]
    ):
        for dtype in ["float32", "float64"] if full or side == 509 else ["float32"]:
            for name in ["cholesky", "lu_factor", "inv", "slogdet"] + ["expm"] * (side < 1024):
                yield point(name, (side, side), dtype=dtype)
            yield point("solve", (side, side), 1, dtype)
            yield point("solve_triangular", (side, side), side, dtype)
    for side in [4, 5, 6, 7, 8] if full else [4, 8]:
        yield point("solve", (10000, side, side), 1)
    for shape in [(10000, 8, 8), (1021, 13, 13), (61, 64, 64)]:
        yield point("cholesky", shape)
        yield point("inv", shape)
    for sensors in [2, 4]:
        model = Definite((4, 4)), (sensors, 4), Definite((4, 4)), Definite((sensors, sensors))
        name = f"gradient of 1000 Kalman steps, 4 states and {sensors} sensors"
        yield call(name, kalman_gradient, *model, (1000, sensors))


def total(_: System, x: Array, axis: int) -> Array:
    return x.sum(axis=axis)


def halves(_: bool) -> Iterator[Point]:
    for dtype in ["float16", "bfloat16"]:
        for name, function in [
            ("product", lambda _, a, b: a * b),
            ("gated tanh", lambda system, a, b: a * system.elementwise("tanh", b)),
        ]:
            yield call(f"{name} of 1021x1024", function, *[(1021, 1024)] * 2, dtype=dtype)
        for axis in [0, 1]:
            name = f"sum of 2039x2048 along {axis}"
            yield call(name, functools.partial(total, axis=axis), (2039, 2048), dtype=dtype)
        for form in ["NN", "NT"]:
            for sides in [(1, 2039, 2048), (7, 2039, 2048), (127, 127, 127), (1024, 1024, 1024)]:
                yield product(*sides, form, dtype=dtype)


def spectral(full: bool) -> Iterator[Point]:
    def point(name: str, shape: Shape, dtype: str = "float32") -> Point:
        def summary(result: Array) -> Array:
            """It needs every factor, but not their signs."""
            if name == "qr":
                return (result[0] ** 2).sum(-2) + (result[1] ** 2).sum(-1)
            if name == "eigh":
                return result[0] + (result[1] ** 2).sum(-2)
            if name == "svd":
                return (result[0] ** 2).sum(-2) + result[1] + (result[2] ** 2).sum(-1)
            return result[0] if name == "lstsq" else result

        def numpy(*x: Array) -> Array:
            """NumPy computes in float64, but has the shorter way in."""
            if shape[-1] < 32:
                return summary(getattr(np.linalg, name)(*x, **reduced))
            options = {"qr": {"mode": "economic"}, "eigh": {"driver": "evd"}}.get(name, reduced)
            return summary(getattr(scipy("linalg"), name)(*x, **options, check_finite=False))

        reduced = {"full_matrices": False} if name == "svd" else {}
        sides = [shape[:1]] if name == "lstsq" else []
        return call(
            f"{name} of {show(shape, *sides)}",
            lambda system, *x: summary(system.linalg(name, *x, **reduced)),
            Definite(shape) if shape[-1] == shape[-2] else shape,
            *sides,
            dtype=dtype,
            numpy=numpy,
        )

    names = ["qr", "eigh", "eigvalsh", "svd", "svdvals", "pinv"]
    for side in [4, 8, 9, 16, 31, 64, 127, 256, 509, 1024, 2048] if full else [4, 8, 16, 127, 509]:
        for dtype in ["float32", "float64"] if full or side == 127 else ["float32"]:
            yield from (point(name, (side, side), dtype) for name in [*names, "lstsq"])
    for shape in [(10000, 3, 3), (10000, 4, 4), (1021, 8, 8), (61, 31, 31)]:
        yield from (point(name, shape) for name in ["qr", "eigh", "svd"])
    for sides in [(10007, 13), (2048, 127), (127, 2048)]:
        yield from (point(name, sides) for name in ["qr", "svd", "lstsq"])


def fft(full: bool) -> Iterator[Point]:
    def transform(name: str, shape: Shape, is_double: bool = False) -> Point:
        dtypes = ["float32", "float64"] if name.startswith("r") else ["complex64", "complex128"]
        return call(
            f"{name} of {show(shape)}",
            lambda system, x: system.fourier(name, x),
            shape,
            dtype=dtypes[is_double],
            numpy=lambda x: getattr(scipy("fft"), name)(x),
        )

    for name, is_double in itertools.product(["fft", "rfft"], [False, True]):
        for n in [64, 512, 1000, 4096] + [128, 256, 1024, 2048] * full:
            yield transform(name, (2**18 // n, n), is_double)
        yield transform(name, (2**20,), is_double)
    for name in ["fft", "rfft"]:
        shapes: list[Shape] = [(50021, 4), (251, 1009), (127, 3**7), (61, 3 * 7 * 11 * 13), (1024,)]
        yield from (transform(name, shape) for shape in shapes)
        yield transform(name + "2", (512, 512))
    yield transform("ifft", (256, 1024))
    yield transform("irfft", (256, 513))


def cnn(full: bool) -> Iterator[Point]:
    sizes = [(1, 32, (3, 16, 10)), (31, 17, (3, 7, 13, 5)), (32, 32, (3, 64, 128, 10))]
    sizes += [(256, 8, (32, 32, 10)), (2, 127, (1, 8, 8, 3)), (16, 14, (127, 251, 10))] * full
    for batch, length, widths in sizes:
        yield training(replace(WORKLOADS["cnn"], batch=batch, length=length, widths=widths))
    shapes = (8, 32, 32, 64), (3, 3, 1, 64)
    yield call(f"depthwise of {show(*shapes)}", lambda system, *x: system.depthwise(*x), *shapes)


def gpt(full: bool) -> Iterator[Point]:
    def attention(shape: Shape) -> Point:
        return call(
            f"attention of {show(shape)}", lambda s, *x: s.causal_attention(*x), *[shape] * 3
        )

    yield from map(attention, [(1, 1021, 2, 64), (61, 13, 3, 8), (4, 256, 8, 32)])
    sizes = [(1, 509, (67, 64), 2), (31, 13, (1021, 48), 3)]
    sizes += [(4, 256, (251, 256), 8), (128, 8, (13, 16), 1)] * full
    for batch, length, widths, heads in sizes:
        yield training(
            replace(
                WORKLOADS["gpt"], batch=batch, length=length, widths=widths, heads=heads, depth=1
            )
        )


FAMILIES = {
    family.__name__: family
    for family in [
        matmul,
        mlp,
        reduce,
        broadcast,
        elementwise,
        special,
        complex_numbers,
        transpose,
        concat,
        gather,
        rows,
        order,
        solving,
        halves,
        spectral,
        fft,
        cnn,
        gpt,
    ]
}


def all_points(families: list[str], full: bool) -> dict[str, Point]:
    return {
        f"{family}: {point.name}": point for family in families for point in FAMILIES[family](full)
    }
