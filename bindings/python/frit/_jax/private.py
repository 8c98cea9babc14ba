"""All that frit uses of JAX's private interfaces. They may change in any release."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax._src import xla_bridge

from frit._jax.callbacks import Callback

PLATFORM = "frit"
OLDEST, NEWEST = (0, 10), (0, 12)


def register(library: str, options: dict[str, Any]) -> None:
    if not OLDEST <= jax.__version_info__[:2] <= NEWEST:
        # JAX would only log an error from here, but it raises one from a factory.
        xla_bridge.register_backend_factory(PLATFORM, _refuse_version)
        return
    xla_bridge._nonexperimental_plugins.add(PLATFORM)
    xla_bridge.register_plugin(PLATFORM, library_path=library, options=options)
    _add_rules()


def _refuse_version() -> None:
    first, last = (".".join(map(str, version)) for version in (OLDEST, NEWEST))
    raise RuntimeError(f"frit works with JAX {first} to {last}, but this is JAX {jax.__version__}")


def _add_rules() -> None:
    from jax._src import callback, checkify, debugging
    from jax._src.interpreters import mlir
    from jax._src.lax import linalg

    def custom_call(ctx: Any, target: str, operands: Any, results: Any, **options: Any) -> Any:
        types = [mlir.aval_to_ir_type(ctx.module_context, aval) for aval in results]
        return mlir.custom_call(target, result_types=types, operands=operands, **options).results

    def lu(ctx: Any, a: Any) -> Any:
        return custom_call(ctx, "frit.lu", [a], ctx.avals_out)

    def qr(ctx: Any, a: Any, **params: Any) -> Any:
        if params["pivoting"]:
            raise NotImplementedError("frit lacks QR with pivoting")
        return custom_call(ctx, "frit.qr", [a], ctx.avals_out)

    emit_elsewhere = callback.emit_python_callback

    def emit_callback(
        ctx: Any,
        callback: Callable[..., Any],
        token: Any,
        operands: Sequence[Any],
        operand_avals: Any,
        result_avals: Any,
        **options: Any,
    ) -> Any:
        if list(ctx.module_context.platforms) != [PLATFORM]:
            return emit_elsewhere(
                ctx, callback, token, operands, operand_avals, result_avals, **options
            )
        entry = Callback(lambda *args: [_canonical(np.asarray(x)) for x in callback(*args)])
        ctx.module_context.add_keepalive(entry)
        settings = {
            "backend_config": str(entry.number),
            "has_side_effect": options["has_side_effect"],
        }
        return custom_call(ctx, "frit.callback", operands, result_avals, **settings), token, None

    callback.emit_python_callback = emit_callback
    mlir._platforms_with_donation.append(PLATFORM)
    mlir.register_lowering(linalg.lu_p, lu, platform=PLATFORM)
    mlir.register_lowering(linalg.qr_p, qr, platform=PLATFORM)
    rules = mlir._platform_specific_lowerings
    as_on_cpu = [linalg.eig_p, linalg.eigh_p, linalg.svd_p, checkify.check_p]
    for primitive in [*as_on_cpu, debugging.debug_callback_p, debugging.debug_print_p]:
        rules[PLATFORM][primitive] = rules["cpu"][primitive]


def _canonical(x: "np.ndarray[Any, Any]") -> "np.ndarray[Any, Any]":
    return x.astype(jax.dtypes.canonicalize_dtype(x.dtype), copy=False)
