"""Describing which of our kernels stands in for one of JAX's own primitives."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from jax import Array

from jaxkernels._src.kernel import Kernel


class Replacement(NamedTuple):
    """A kernel to call on the stock primitive's operands."""

    kernel: Kernel
    params: Mapping[str, Any]
    # Turns the kernel's results into the stock primitive's.
    finish: Callable[..., Sequence[Array]] = lambda *results: results
    # Where the call is routed to stock, go through the kernel's fallback, which guards it.
    guard_stock: bool = False


# Takes the stock primitive's operand types and parameters. A string says why no kernel fits.
Chooser = Callable[..., Replacement | str]

# By the name of the stock primitive, which is also the operation's name in `enable()`.
CHOOSERS: dict[str, Chooser] = {}


def replaces(name: str) -> Callable[[Chooser], Chooser]:
    def register(chooser: Chooser) -> Chooser:
        CHOOSERS[name] = chooser
        return chooser

    return register


def choose(name: str, avals: Sequence[Any], params: Mapping[str, Any]) -> Replacement | str:
    """The replacement for a call of a stock primitive, or the reason that there is none."""
    if name not in CHOOSERS:
        return "no kernel for this operation"
    return CHOOSERS[name](*avals, **params)
