"""Describing which of our kernels stands in for one of JAX's own primitives."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from jax import Array

from jaxkernels._src.core.problem import Problem
from jaxkernels._src.factory.kernel import Kernel


class Arrangement(NamedTuple):
    """Turns the stock primitive's operands into the kernel's."""

    types: Sequence[Any]  # What `apply` returns, so that routing need not trace it.
    apply: Callable[..., Sequence[Array]]


class Replacement(NamedTuple):
    """A kernel to call on the stock primitive's operands."""

    kernel: Kernel
    params: Mapping[str, Any]
    # Turns the kernel's results into the stock primitive's.
    finish: Callable[..., Sequence[Array]] = lambda *results: results
    # Where the call is routed to stock, go through the kernel's fallback, which guards it.
    guard_stock: bool = False
    arrangement: Arrangement | None = None
    # A further reason to stay with stock, from the platform, the Problem and the number of devices.
    objection: Callable[[str, Problem, int], str | None] | None = None
    # The kernel takes the operands and gives the results as they are, so no tracing is needed.
    verbatim: bool = False

    def __call__(self, *operands: Array) -> Sequence[Array]:
        arranged = self.arrangement.apply(*operands) if self.arrangement else operands
        return self.finish(*self.kernel(*arranged, **self.params))

    def why_stock(self, platform: str, avals: Sequence[Any], devices: int) -> str | None:
        """For a call that XLA may split over this many devices."""
        types = self.arrangement.types if self.arrangement else avals
        reason = self.kernel.why_stock(platform, types, self.params)
        if reason or not self.objection:
            return reason
        return self.objection(platform, self.kernel.problem(types, self.params), devices)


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
    return _why_unfamiliar(name, len(avals), tuple(params)) or CHOOSERS[name](*avals, **params)


@functools.cache
def _why_unfamiliar(name: str, operands: int, params: tuple[str, ...]) -> str | None:
    """A newer JAX may give a primitive an argument whose meaning we cannot know."""
    signature = inspect.signature(CHOOSERS[name])
    if unknown := sorted(set(params) - set(signature.parameters)):
        return f"jaxkernels does not know its parameter {unknown[0]}"
    try:
        signature.bind(*range(operands), **dict.fromkeys(params))
    except TypeError as error:
        return f"jaxkernels does not know this form of it ({error})"
    return None
