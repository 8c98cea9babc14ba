"""frit.tree, and the same containers as the arguments and results of a compiled function."""

import dataclasses
from collections import OrderedDict, defaultdict
from typing import Any, NamedTuple

import pytest

import frit
from frit import tree


class Pair(NamedTuple):
    first: Any
    second: Any


@dataclasses.dataclass(frozen=True, slots=True)
class Layer:
    weight: Any
    bias: Any = None
    name: Any = dataclasses.field(default="dense", metadata={"static": True})


@dataclasses.dataclass(frozen=True)
class Point:
    x: Any
    y: Any


TREES = [
    Point(1, Point(2, {"z": 3})),
    1,
    None,
    (),
    [1, (2, [3]), None, {}],
    {"b": 2, "a": 1},
    {"x": 2, 7: 1},
    Pair(1, Pair(2, None)),
    Layer(1, [2, 3], name="first"),
    OrderedDict(z=1, a=2),
    defaultdict(list, k=1),
    [{"deep": [Layer(i)]} for i in range(1, 200)],
]


@pytest.mark.parametrize("given", TREES)
def test_flatten_and_unflatten_undo_each_other(given: Any) -> None:
    leaves, structure = tree.flatten(given)
    assert leaves == list(range(1, structure.num_leaves + 1))
    assert repr(tree.unflatten(structure, leaves)) == repr(given)


@pytest.mark.parametrize("given", TREES[:-1])
def test_a_compiled_function_keeps_containers(given: Any) -> None:
    assert repr(tree.map(int, frit.compile(lambda x: x)(given))) == repr(given)


def test_map_pairs_dicts_by_key() -> None:
    result = tree.map(lambda a, b: a - b, {"y": 10, "x": 20}, {"x": 2, "y": 1})
    assert list(result.items()) == [("y", 9), ("x", 18)]
    assert tree.structure({"y": 0, "x": 0}) == tree.structure({"x": 0, "y": 0})


def test_map_takes_whole_subtrees_from_later_trees() -> None:
    assert tree.map(lambda a, b: a * b, [1, 2], [(5,), [6]]) == [(5,), [6, 6]]


def test_is_leaf_stops_the_descent() -> None:
    assert tree.leaves([(1, 2), [3]], is_leaf=lambda x: type(x) is tuple) == [(1, 2), 3]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ([1], [1, 2]),
        ([1], (1,)),
        ({"a": 1}, {"b": 1}),
        (Pair(1, 2), (1, 2)),
        (None, 1),
        (Layer(1, name=1), Layer(1, name=True)),
    ],
)
def test_different_structures(one: Any, other: Any) -> None:
    assert tree.structure(one) != tree.structure(other)
    with pytest.raises(ValueError, match="the trees differ"):
        tree.map(max, one, other)
    identity = frit.compile(lambda x: x)
    for given in (one, other, one):
        assert tree.structure(identity(given)) == tree.structure(given)
    assert identity.stats().compiles == 2


def test_unflatten_counts_its_leaves() -> None:
    with pytest.raises(ValueError, match="2 leaves, not 1"):
        tree.unflatten(tree.structure([1, 2]), [1])


def test_post_init_runs_once() -> None:
    @dataclasses.dataclass
    class Doubled:
        value: int

        def __post_init__(self) -> None:
            self.value *= 2

    assert tree.map(abs, Doubled(1)).value == 2


def test_a_container_that_holds_itself_is_refused() -> None:
    loop: list[Any] = []
    loop.append(loop)
    with pytest.raises(ValueError, match="hold themselves"):
        frit.compile(lambda x: x)(loop)


def test_ravel() -> None:
    params = {"w": frit.asarray([[1.0, 2], [3, 4]]), "b": Point(frit.asarray(5.0), frit.zeros(0))}
    vector, unravel = tree.ravel(params)
    assert vector.tolist() == [5, 1, 2, 3, 4] and vector.dtype == frit.float32
    assert tree.structure(unravel(vector)) == tree.structure(params)
    slope = frit.compile(frit.grad(lambda v: frit.sum(unravel(v)["w"][1] ** 2)))(vector)
    assert slope.tolist() == [0, 0, 0, 6, 8]
    assert frit.compile(lambda p: tree.ravel(p)[0])(params).tolist() == vector.tolist()
    with pytest.raises(ValueError, match="vector of 5"):
        unravel(vector[1:])

    vector, unravel = tree.ravel([frit.asarray([1, 2], dtype=frit.int8), frit.ones(()), 0.5, 3])
    assert vector.dtype == frit.float32 and vector.tolist() == [1, 2, 1, 0.5, 3]
    assert [x.dtype for x in unravel(vector)] == [frit.int8, frit.float32, frit.float64, frit.int64]
    vector, unravel = tree.ravel({"nothing": None})
    assert vector.shape == (0,) and unravel(vector) == {"nothing": None}


@tree.register
class Scaled:
    def __init__(self, weight: Any, factor: float) -> None:
        self.weight, self.factor = weight, factor

    def tree_flatten(self) -> Any:
        return [self.weight], self.factor

    @classmethod
    def tree_unflatten(cls, factor: float, children: Any) -> "Scaled":
        return cls(children[0], factor)


def test_a_registered_class_is_a_container_everywhere(tmp_path: Any) -> None:
    slope = frit.compile(frit.grad(lambda m: frit.sum(m.factor / m.weight)))
    for factor in 2.0, 2.0, 0.0, -0.0:
        result = slope(Scaled(frit.ones(1), factor))
        assert type(result) is Scaled and repr(result.weight.tolist()) == repr([-factor])
    assert slope.stats().compiles == 3

    model = Scaled(frit.arange(3.0), 2.0)
    assert frit.vmap(lambda m: m.weight * m.factor)(model).tolist() == [0, 2, 4]
    grown = frit.fori_loop(0, 2, lambda _, m: Scaled(m.weight * m.factor, m.factor), model)
    assert grown.weight.tolist() == [0, 4, 8]
    frit.save(tmp_path / "model", [grown])
    assert frit.load(tmp_path / "model", like=[model])[0].weight.tolist() == [0, 4, 8]
    with pytest.raises(ValueError, match="Scaled; pass a tree"):
        frit.load(tmp_path / "model")
    with pytest.raises(ValueError, match="the trees differ"):
        tree.map(frit.add, model, Scaled(model.weight, 3.0))


def test_registering_overrides_a_dataclass_s_fields() -> None:
    @dataclasses.dataclass
    class Named:
        name: str
        x: Any

    assert tree.leaves(Named("a", 1)) == ["a", 1]
    tree.register(Named, lambda n: ((n.x,), n.name), lambda name, xs: Named(name, *xs))
    assert frit.compile(lambda n: Named(n.name * 2, n.x + 1))(Named("a", 1)) == Named("aa", 2)
    for cls in Named, dict, Pair, frit.Array, float:
        with pytest.raises(ValueError, match="already"):
            tree.register(cls, print, print)
    with pytest.raises(TypeError, match="tree_flatten"):
        tree.register(Point)
