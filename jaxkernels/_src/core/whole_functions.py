"""Keeping an elementwise function in one piece, where JAX would expand it into hundreds.

Its expansion becomes a function of the module, under a name that the fusion pass knows. A kernel
then has a much shorter form of its own, and XLA still gets the expansion.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import jax
from jax import lax
from jax.interpreters import mlir

from jaxkernels._src.core import jax_compat

PREFIX = "jaxkernels_elementwise_"
# From names in `jax.lax` to those of the fusion pass's rules, which saved `Exported`s depend on.
_ALWAYS = {"erf_inv": "erf_inv", "erfc": "erfc"}
# These are expanded only for export. Since JAX 0.12, digamma has a pole at zero.
_FOR_EXPORT = {
    "lgamma": "lgamma",
    "digamma": "cpu_digamma_ffi" if jax.__version_info__ >= (0, 12) else "digamma",
}
NAMES = ("erf_inv", "erfc", "lgamma", "digamma", "cpu_digamma_ffi")


def _lower(
    wanted: Callable[[bool], Any],
    always: bool,
    whole: Any,
    stock: jax_compat.Rule,
    ctx: Any,
    /,
    *args: Any,
    **params: Any,
) -> Any:
    exporting = jax_compat.is_exporting(ctx)
    if params or not (wanted(exporting) and (always or exporting)):
        return stock(ctx, *args, **params)
    return mlir.lower_fun(whole.bind, multiple_results=False)(ctx, *args)


@functools.cache
def _whole(name: str, stock: jax_compat.Rule) -> Any:
    primitive = jax_compat.Primitive(PREFIX + name)
    primitive.def_abstract_eval(lambda x: x)
    mlir.register_lowering(primitive, stock, inline=False)
    return primitive


def install(wanted: Callable[[bool], Any], undo: contextlib.ExitStack) -> None:
    """`wanted` is told whether the module is being exported."""
    for name, rule_name in (_ALWAYS | _FOR_EXPORT).items():
        primitive = getattr(lax, f"{name}_p")
        if stock := jax_compat.stock_lowering(primitive, "cpu"):
            rule = functools.partial(
                _lower, wanted, name in _ALWAYS, _whole(rule_name, stock), stock
            )
            jax_compat.register(primitive, {"cpu": rule}, undo)
