"""Keeping an elementwise function in one piece, where JAX would expand it into hundreds.

Its expansion becomes a function of the module, under a name that the fusion pass knows. A kernel
then has a much shorter form of its own, and XLA still gets the expansion.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from jax import lax
from jax.interpreters import mlir

from jaxkernels._src.core import jax_compat

PREFIX = "jaxkernels_elementwise_"
NAMES = ("erf_inv", "erfc")  # In `jax.lax`, and in CHLO.


def _lower(
    wanted: Callable[[], Any],
    whole: Any,
    stock: jax_compat.Rule,
    ctx: Any,
    /,
    *args: Any,
    **params: Any,
) -> Any:
    if params or not wanted() or jax_compat.is_exporting(ctx):
        return stock(ctx, *args, **params)
    return mlir.lower_fun(whole.bind, multiple_results=False)(ctx, *args)


@functools.cache
def _whole(name: str, stock: jax_compat.Rule) -> Any:
    primitive = jax_compat.Primitive(PREFIX + name)
    primitive.def_abstract_eval(lambda x: x)
    mlir.register_lowering(primitive, stock, inline=False)
    return primitive


def install(wanted: Callable[[], Any], undo: contextlib.ExitStack) -> None:
    for name in NAMES:
        primitive = getattr(lax, f"{name}_p")
        if stock := jax_compat.stock_lowering(primitive, "cpu"):
            rule = functools.partial(_lower, wanted, _whole(name, stock), stock)
            jax_compat.register(primitive, {"cpu": rule}, undo)
