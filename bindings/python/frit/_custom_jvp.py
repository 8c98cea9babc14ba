"""Functions with a derivative of their own, which is given in forward mode."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from frit import tree
from frit._autodiff import derivatives
from frit._base.types import Array
from frit._core import fail, ops
from frit._custom_vjp import Call, CustomFunction, flatten_operands


class custom_jvp(CustomFunction):
    """Gives a function a derivative of your own, which `defjvp` defines. It is also a decorator.

    The arguments in `nondiff_argnums` may be any objects, and have no derivative.
    """

    _name = "custom_jvp"

    def defjvp(self, jvp: Callable[..., Any]) -> Callable[..., Any]:
        """`jvp(*nondiff_args, primals, tangents)` gives `(result, tangent)`, and runs in place of
        the function under a derivative. For a gradient it must be linear in the tangents.
        """
        if not callable(jvp):
            raise TypeError("defjvp takes a function")
        self._rule = (jvp,)
        return jvp

    def defjvps(self, *jvps: Callable[..., Any] | None) -> None:
        """For each argument, `jvp(tangent, result, *primals)` gives its term. None adds nothing."""
        if self._nondiff:
            raise TypeError("defjvps cannot be used with nondiff_argnums")

        def rule(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
            if len(jvps) != len(primals):
                fail(TypeError, f"defjvps has {len(jvps)} functions for {len(primals)} arguments")
            result = self(*primals)
            terms = [jvp(t, result, *primals) for jvp, t in zip(jvps, tangents, strict=True) if jvp]
            total = functools.partial(functools.reduce, operator.add)
            return result, tree.map(lambda _, *ts: total(ts) if ts else None, result, *terms)

        self.defjvp(rule)

    def _trace(self, call: Call) -> Any:
        structures = []

        def run(arrays: list[Array]) -> list[Any]:
            primals, tangents = arrays[: len(call.leaves)], arrays[len(call.leaves) :]
            with derivatives.along(tangents):
                pair = self._rule[0](
                    *call.others.values(), call.like_primals(primals), call.like_primals(tangents)
                )
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                fail(TypeError, "custom_jvp: the rule must return a pair (result, tangent)")
            results, structure = flatten_operands(self._name, "the result", pair[0])
            structures.append(structure)
            return results + _changes(*pair)

        results = ops.custom_jvp(run, call.leaves)
        return tree.unflatten(structures[0], results)


def _changes(result: Any, tangent: Any) -> list[Any]:
    """What the tangent has for each leaf of the result: an operand, or None for zeros."""
    flatten_operands("custom_jvp", "the tangent", tangent)
    changes: list[Any] = []
    try:
        tree.map(lambda _, change: changes.append(change), result, tangent)
        if all(change is None or tree.structure(change) == tree.structure(0) for change in changes):
            return changes
    except ValueError:
        pass
    fail(
        TypeError,
        f"custom_jvp: the result is {tree.structure(result)}, but the tangent "
        f"{tree.structure(tangent)}",
    )
