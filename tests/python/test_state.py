"""A compiled function gives what calling the function would give now, or raises."""

import cProfile
import types
import weakref
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from snippets import run

import frit

X = np.arange(1, 4, dtype=np.float32)

# Each defines f(x), and then makes a change, after the line of dashes, that f's result shows.
CHANGES = """
w = 2.0
def f(x): return x * w
--
w = 3.0

w = 0.0
def f(x): return np.copysign(x, w)
--
w = -0.0

w = np.ones(3)
def f(x): return x * w
--
w[1] = 2

w = np.ones((3, 2))[:, 0]
def f(x): return x * float(w.sum())
--
w[1] = 2

w = frit.ones(3)
def f(x): return x * w
--
w += 1; w += 1

w = frit.ones((2, 3)); row = w[0]
def f(x): return x * row
--
w[0, 1] = 5

host = np.ones(3); w = frit.asarray(host, copy=False)
def f(x): return x * w
--
host[0] = 7

w = array.array("d", [1, 1, 1])
def f(x): return x * w[0]
--
w[0] = 2; w.append(1)

table = pd.DataFrame({"a": [1.0, 2, 3], "b": list("xyz")})
def f(x): return x * table["a"]
--
table["a"] = 5.0

def make():
    w = 1
    def f(x): return sum(x * w for _ in range(2))
    def change():
        nonlocal w
        w = 2
    return f, change
f, change = make()
--
change()

def helper(x): return x
def f(x): return helper(x)
--
def helper(x): return -x

def helper(x): return x
def f(x): return helper(x)
--
helper.__code__ = (lambda x: -x).__code__

w = 1
inner = frit.compile(lambda x: x * w)
def f(x): return frit.grad(lambda x: frit.vmap(inner)(x).sum())(x)
--
w = 2

w = 1
g = frit.custom_vjp(lambda x: x.sum())
g.defvjp(lambda x: (x.sum(), x), lambda x, dy: (x * w,))
f = frit.grad(g)
--
w = 2

def f(x, w=np.ones(3)): return x * w
--
f.__defaults__[0][0] = 2

def f(x, *, w=1): return x * w
--
f.__kwdefaults__["w"] = 2

w = np.ones(3)
f = functools.partial(lambda x, w: x * w, w=w)
--
w *= 2

settings = types.ModuleType("settings"); settings.w = 1
def f(x): return x * settings.w
--
settings.w = 2

sys.modules["some_settings"] = types.ModuleType("some_settings")
sys.modules["some_settings"].w = 1
def f(x):
    from some_settings import w
    return x * w
--
sys.modules["some_settings"].w = 2

config = {"a": [1, {"b": 1}]}
def f(x): return x * config["a"][1]["b"]
--
config["a"][1]["b"] = 2

config = {}
def f(x): return x * config.get("w", 1)
--
config["w"] = 2

ws = [1]
def f(x): return x * sum(ws)
--
ws.append(1)

ws = [1]
def f(x): return x * len(ws)
--
ws.append(1)

ws = {1}; queue = collections.deque([1])
def f(x): return x * sum(ws) * queue[0]
--
queue.appendleft(4)

config = collections.UserDict(w=1)
def f(x): return x * config["w"]
--
config["w"] = 2

class Config(dict):
    def __getattr__(self, name):
        if name in self: return self[name]
        raise AttributeError(name)
config = Config(w=1)
def f(x): return x * config.w
--
config["w"] = 2

a, b = types.SimpleNamespace(w=1), types.SimpleNamespace(w=1)
def f(x): return x * (a if x.ndim else b).w
--
a.w = 2

config = types.SimpleNamespace()
def f(x): return x * getattr(config, "w", 1)
--
config.w = 2

config = types.SimpleNamespace(w0=1)
def f(x): return x * getattr(config, f"w{x.ndim - 1}")
--
config.w0 = 2

settings = types.ModuleType("settings"); settings.w = 1
def f(x, name="w"): return x * getattr(settings, name)
--
settings.w = 2

class Config:
    w = 1
def f(x): return x * Config.w
--
Config.w = 2

class Config:
    w = 1
config = Config()
def f(x): return x * config.w
--
config.w = 2

class Layer:
    __slots__ = ("_w",)
    @property
    def w(self): return self._w
    def __call__(self, x): return x * self.w
layers = [Layer()]; layers[0]._w = 1
def f(x):
    for layer in layers: x = layer(x)
    return x
--
layers[0]._w = 2

class Base:
    def apply(self, x): return x * self.w
class Model(Base):
    def apply(self, x): return super().apply(x) + 1
model = Model(); model.w = 1
f = model.apply
--
model.w = 2

class Model:
    w = 1
    @classmethod
    def apply(cls, x): return x * cls.w
    @staticmethod
    def twice(x): return Model().apply(x)
def f(x): return Model.twice(x)
--
Model.w = 2

w = 1
class Model:
    def __init__(self): self.w = w
def f(x): return x * Model().w
--
w = 2

@dataclasses.dataclass
class Weights:
    a: float
weights = Weights(1.0)
def f(x): return x * frit.tree.leaves(weights)[0]
--
weights.a = 2.0

Pair = collections.namedtuple("Pair", "a b"); pair = Pair(np.ones(3), 1)
def f(x): return x * pair.a
--
pair.a[:] = 2

w = 1
def logged(g):
    @functools.wraps(g)
    def wrapper(*args): return g(*args)
    return wrapper
@logged
def f(x): return x * w
--
w = 2

@functools.cache
def table(): return np.ones(3)
def f(x): return x * table()
--
table()[0] = 2

w = np.ones(3)
def f(x): return w
--
w[0] = 2

w = 1
g = functools.singledispatch(abs)
g.register(object, lambda x: x * w)
def f(x): return g(x)
--
w = 2

import threading; local = threading.local(); local.w = 1
def f(x): return x * local.w
--
local.w = 2

import contextvars; w = contextvars.ContextVar("w", default=1)
def f(x): return x * w.get()
--
w.set(2)

import weakref
class Config: pass
config = Config(); config.w = 1; reference = weakref.ref(config)
def f(x): return x * reference().w
--
config.w = 2

import scipy.sparse; w = scipy.sparse.csr_array(np.eye(3))
def f(x): return x @ w.toarray()
--
w.data[0] = 2

w = None
def f(x):
    global w
    if w is None: w = 1
    return x * w
--
w = 2

w = np.ones(100_001)
def f(x): return x * frit.sum(w)
--
w[777] = 2

w = np.ones(100_001)
def f(x): return x * w.sum()
--
w[777] = 2

w = np.ones(100_001)
def f(x): return x * frit.sum(w) - w.max()
--
w[777] = 2

w = np.ones(100_001)
def f(x): return x * float(frit.sum(w))
--
w[777] = 2

w = np.ones(100_001)
def scaled(x, w): return x * w[:3] / w.sum()
def f(x): return scaled(x, w)
--
w[777] = 1000

ws = [np.ones(100_001)]
def f(x):
    for w in ws: x = x * w[:3] / w.max()
    return x
--
ws[0][777] = 2

w = np.ones(100_001)
def weights(): return w
def f(x): return x * weights()[:3] / weights().sum()
--
w *= np.arange(w.size)

w = np.ones((3, 200_000))[:, ::2]
def f(x): return (x @ w)[:3]
--
w[1, 1] = 2
""".strip().split("\n\n")


@pytest.mark.parametrize("case", CHANGES, ids=range(len(CHANGES)))
def test_a_change_is_noticed(case: str) -> None:
    before, change = case.split("\n--\n")
    namespace = run(before)
    f = frit.compile(namespace["f"])
    first = np.array(f(X))
    assert_array_equal(f(X), first)
    assert f.stats().compiles == 1
    run(change, namespace)
    with frit.disable_compile():
        expected = np.array(namespace["f"](X))
    assert not np.array_equal(expected, first)
    for _ in range(2):
        assert_allclose(f(X), expected, rtol=1e-6)
    assert f.stats().compiles <= 2


# The same, but the change is of no concern to f.
BYSTANDERS = """
w = float("1.5")
def f(x): return x * w
--
w = float("1.5")

config = {"w": 2, "step": 0}
def f(x): return x * config["w"]
--
config["step"] += 1

class Trainer:
    def loss(self, x): return x * self.w
trainer = Trainer(); trainer.w, trainer.step, trainer.history = 2, 0, []
f = trainer.loss
--
trainer.step += 1; trainer.history.append(1)

class Trainer:
    def __call__(self, x): return getattr(frit.nn, self.activation)(x)
f = Trainer(); f.activation, f.step = "relu", 0
--
f.step += 1

data = np.ones((10, 3))
def f(x): return x / len(data) / data.shape[1]
--
data += 1

step = 0
def f(x):
    print(f"traced at {step}")
    return x
--
step += 1

traces = 0
def f(x):
    global traces
    traces += 1
    print("trace", traces)
    return x
--
traces += 1

traces, counts, tally = [0], {"f": 0}, collections.Counter()
def f(x):
    traces[0] += 1
    counts["f"] = counts.get("f", 0) + 1
    tally[x.ndim] += 1
    f.traces += 1
    return x
f.traces = 0
--
traces[0] = counts["f"] = f.traces = 0; tally.clear()

w = 1
def unused(x): return x * w
def f(x): return x if x.ndim else unused(x)
--
w += 1

seen = []; note = seen.append
def f(x):
    seen.append(x.shape)
    note(x)
    return x
--
seen.clear()

training = False; model = types.SimpleNamespace(scale=1)
def apply(x): return x * model.scale * (1 + training)
def f(x):
    global training
    training, model.scale = True, 2
    y = apply(x)
    training, model.scale = False, 1
    return y
--
pass

cache = {}
def f(x):
    if x.shape not in cache: cache[x.shape] = np.ones(x.shape)
    return x * cache[x.shape]
--
pass

def f(x): return x + np.random.default_rng(0).normal() + np.random.RandomState(0).rand()
--
np.random.rand()

def f(x): return x + random.Random(0).random()
--
random.random()
""".strip().split("\n\n")


@pytest.mark.parametrize("case", BYSTANDERS, ids=range(len(BYSTANDERS)))
def test_other_changes_compile_nothing(case: str) -> None:
    before, change = case.split("\n--\n")
    namespace = run(before)
    f = frit.compile(namespace["f"], recompile="error")
    first = f(X)
    for _ in range(3):
        assert_array_equal(f(X), first)
        run(change, namespace)


def test_counting_traces_over_several_signatures() -> None:
    traces, tally = 0, np.zeros(1)

    @frit.compile
    def f(x: Any) -> Any:
        nonlocal traces
        traces += 1
        tally[0] += 1
        return x

    for x in [X, X[:2]] * 3:
        f(x)
    assert traces == tally[0] == 2


def test_a_counter_that_decides_the_result_goes_on_counting() -> None:
    state = {"step": 0}

    @frit.compile
    def f(x: Any) -> Any:
        state["step"] += 1
        return x * state["step"]

    with pytest.warns(frit.RecompileWarning, match=r"`state\['step'\]`"):
        assert [float(f(1.0)) for _ in range(9)] == list(range(1, 10))


def test_a_list_that_decides_the_result_goes_on_growing() -> None:
    seen = []

    def count() -> int:
        return len(seen[:])

    f = frit.compile(lambda: seen.append(0) or count())
    assert [int(f()) for _ in range(3)] == [1, 2, 3]


def test_an_iterator_goes_on() -> None:
    numbers = iter(range(3))
    f = frit.compile(lambda: next(numbers))
    assert [int(f()) for _ in range(3)] == [0, 1, 2]


def test_a_setting_that_comes_back_finds_its_program() -> None:
    training = True
    f = frit.compile(lambda x: x * 2 if training else x)
    for training in (True, False) * 3:
        assert_array_equal(f(X), X * (1 + training))
    assert f.stats().compiles == 2


def test_what_keeps_changing_meets_the_policy_by_name() -> None:
    rate, w = 0.0, np.ones(3)
    f = frit.compile(lambda x: x * rate)
    with pytest.warns(frit.RecompileWarning, match="`rate` changed from 6.0"):
        for rate in map(float, range(8)):
            assert_array_equal(f(X), X * rate)
    g = frit.compile(lambda x: x * w, recompile="error")
    g(X)
    w[0] = 2
    with pytest.raises(frit.RecompileError, match="`w` changed; pass .* as an argument"):
        g(X)


def test_a_replaced_array_is_let_go() -> None:
    w = np.ones(100_000)
    f = frit.compile(lambda x: x * frit.sum(w))
    f(X)
    old = weakref.ref(w)
    w = np.zeros(100_000)
    assert not f(X).any()
    assert old() is None


def test_a_captured_array_that_was_donated() -> None:
    w = frit.ones(3)
    f = frit.compile(lambda x: x * w)
    f(X)
    frit.compile(lambda w: w + 1, donate_argnums=0)(w)
    with pytest.raises(ValueError, match="donated"):
        f(X)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_large_array_is_read_in_place(order: Any) -> None:
    table = np.ones((200, 200), np.float32, order)
    part = (slice(1, 3),) if order == "C" else (slice(None), slice(1, 3))

    def row(rows: Any) -> Any:
        return frit.asarray(rows)[rows.ndim - 1]

    @frit.compile(recompile="error")
    def f(x: Any) -> Any:
        looped = frit.fori_loop(0, 2, lambda _, y: y + x @ table.T, x)
        return looped + row(table) + frit.sum(table[part])

    x = np.arange(200, dtype=np.float32)
    for value in (1, 2, 3):
        table[1, 2] = value
        assert_array_equal(f(x), x + 2 * x @ table.T + table[1] + table[part].sum())


def test_a_large_array_that_is_first_met_in_a_loop() -> None:
    table = np.ones((200, 200), np.float32)

    def step(y: Any, _: Any) -> Any:
        return y + frit.sum(table, axis=0), None

    def loss(x: Any) -> Any:
        y = frit.scan(step, x, length=2)[0]
        return frit.sum(frit.scan(step, y, length=1)[0] ** 2) / 2

    f = frit.compile(frit.grad(loss), recompile="error")
    for value in (1, 2):
        table[1, 2] = value
        assert_array_equal(f(table[0]), 1 + 3 * table.sum(0))


def test_a_large_array_that_the_function_reuses() -> None:
    scratch = np.zeros(100_000, np.float32)

    def total(value: float) -> Any:
        scratch.fill(value)
        return frit.sum(scratch)

    f = frit.compile(lambda: total(1) + total(2))
    assert f() == f() == 300_000


def test_changes_are_noticed_under_a_profiler() -> None:
    w = 1
    f = frit.compile(lambda x: x * w)
    with cProfile.Profile():
        f(X)
    w = 2
    assert_array_equal(f(X), 2 * X)


def test_an_export_holds_a_captured_array(tmp_path: Any) -> None:
    w = np.ones(100_000, np.float32)
    frit.compile(lambda x: x * frit.sum(w)).export(tmp_path / "f.frit", X)
    w[:] = 0
    assert_array_equal(frit.load_graph(tmp_path / "f.frit")(X)[0], X * 100_000)


def test_assigning_a_traced_array_to_captured_state_is_refused() -> None:
    state = {"key": frit.random.key(0)}
    key = state["key"]

    @frit.compile
    def noise() -> Any:
        state["key"], own = frit.random.split(state["key"])
        return frit.random.normal(own)

    with pytest.raises(frit.TracerError, match=r"assigns an array to `state\['key'\]`"):
        noise()
    assert state["key"] is key
    holder = types.SimpleNamespace(w=X)

    @frit.compile
    def overwrite(x: Any) -> None:
        holder.w = x

    with pytest.raises(frit.TracerError, match="assigns an array to `holder.w`"):
        overwrite(X)
    assert holder.w is X
