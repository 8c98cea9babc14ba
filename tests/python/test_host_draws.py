"""A draw from the host's generators is refused wherever it would be repeated."""

import threading
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from snippets import run

import frit

X = np.arange(1, 4, dtype=np.float32)

DRAWS = """
def f(x): return x + np.random.rand()

def f(x): return x + random.gauss(0, 1)

from numpy.random import normal
def f(x): return x + normal(size=3)

def f(x):
    import random as host
    return x + host.random()

rng = np.random.default_rng(0)
def f(x): return frit.grad(lambda x: (x * rng.normal()).sum())(x)

def f(x, rng=np.random.RandomState(0)): return x + rng.randn()

class Dropout:
    def __call__(self, x): return x * (self.rng.random() < 2)
f = Dropout(); f.rng = random.Random(0)

def f(x): return x + np.random.default_rng().normal()

def f(x): return x + np.random.RandomState().rand()

def f(x): return x + random.Random(0).random() + random.Random().random()

import scipy.stats
def f(x): return x + scipy.stats.norm().rvs()
""".strip().split("\n\n")


@pytest.mark.parametrize("case", DRAWS, ids=range(len(DRAWS)))
def test_drawing_from_the_host_is_refused(case: str) -> None:
    f = frit.compile(run(case)["f"])
    for _ in range(2):
        with pytest.raises(frit.TracerError, match=r"frit\.random"):
            f(X)


REPEATERS = {
    "scan": lambda f: frit.scan(lambda x, _: (f(x), None), X, length=2)[0],
    "fori_loop": lambda f: frit.fori_loop(0, 2, lambda _, x: f(x), X),
    "while_loop": lambda f: frit.while_loop(lambda x: x[0] < 2, f, X),
    "vmap": lambda f: frit.vmap(f)(X),
    "ode.solve": lambda f: frit.ode.solve(lambda u, t, args: f(u), X, [0.0, 1.0])[1],
    "grad of a loop": lambda f: frit.grad(lambda x: frit.fori_loop(0, 2, lambda _, x: f(x), x))(
        1.0
    ),
}


@pytest.mark.parametrize("repeat", REPEATERS.values(), ids=REPEATERS)
def test_one_draw_does_not_stand_for_many(repeat: Any) -> None:
    rng = np.random.default_rng(0)
    for noisy in (lambda x: x + np.random.rand(), lambda x: x + rng.random()):
        with pytest.raises(frit.TracerError, match=r"frit\.random"):
            repeat(noisy)
    fixed = np.random.default_rng(0).random()
    seeded = repeat(lambda x: x + np.random.default_rng(0).random())
    assert_array_equal(seeded, repeat(lambda x: x + fixed))


def test_another_thread_may_draw_meanwhile() -> None:
    asked, drawn = threading.Event(), threading.Event()
    loader = threading.Thread(target=lambda: (asked.wait(), np.random.rand(), drawn.set()))
    loader.start()

    def f(x: Any) -> Any:
        asked.set()
        drawn.wait()
        return x

    assert_array_equal(frit.compile(f)(X), X)
    loader.join()
