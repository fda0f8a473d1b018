"""`explain()`: which kernel serves each linear-algebra call in a program."""

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax

from jaxkernels._src import overrides
from jaxkernels._src.routing import cost_model

_PRODUCTS = ("dot_general", "matmul")


class Call(NamedTuple):
    """One call in a program. Either `kernel` names our target, or `reason` says why none serves."""

    operation: str
    shapes: tuple[tuple[int, ...], ...]
    dtype: str
    kernel: str | None
    reason: str | None


class Explanation(tuple[Call, ...]):
    """The calls in program order. It prints as a table.

    Programs are full of matrix products. Those that our kernel serves have one row for each shape,
    and the rest are only counted, below the table.

    Attributes:
      regions: the parts of the program that are fused, or that were weighed and left to XLA.
      stops: the operations that keep a loop, or the whole program, from being fused.
    """

    regions: tuple[Any, ...] = ()
    stops: tuple[Any, ...] = ()
    _notes: Sequence[str] = ()

    def __repr__(self) -> str:
        calls = [*self._table(), *self._notes] or ["no linear-algebra calls"]
        stops = (f"left to XLA because of {stop}" for stop in self.stops)
        return "\n".join([*calls, *map(str, self.regions), *stops])

    def _table(self) -> list[str]:
        if not self:
            return []
        rows = [("operation", "shapes", "dtype", "served by")] + [
            (
                call.operation,
                ", ".join(map(str, call.shapes)),
                call.dtype,
                call.kernel or f"stock JAX: {call.reason}",
            )
            for call in self
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def explain(fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Explanation:
    """Lowers `fn(*args, **kwargs)`, without running it, and lists its linear-algebra calls.

    Positional arguments are arrays, `jax.ShapeDtypeStruct`s or trees of them. Keyword arguments
    reach `fn` untraced. The answer depends on whether `enable()` is in force.
    """
    from jaxkernels._src.explain import lowered_calls  # Left out of `import jaxkernels`.

    traced = jax.jit(functools.partial(fn, **kwargs)).trace(*args)
    fusing = overrides.FUSING.value
    with overrides.FUSING(fusing and fusing._replace(explaining=True)):
        module, found, platforms = lowered_calls.lower(traced)

    calls: list[Call] = []
    stock_products: collections.Counter[str | None] = collections.Counter()
    notes = []
    for item in found:
        call = Call(item.operation, item.shapes, item.dtype, item.kernel, item.reason)
        if call.operation in _PRODUCTS and not call.kernel:
            stock_products[call.reason] += 1
        elif call.operation not in _PRODUCTS or call not in calls:
            calls.append(call)
        if item.helpers:
            notes.append(f"the stock route of {call.operation} calls {', '.join(item.helpers)}")
    explanation = Explanation(calls)
    explanation._notes = [
        *dict.fromkeys(notes),
        *(
            f"{count} matrix product{'s' * (count > 1)} left to stock JAX: {reason}"
            for reason, count in stock_products.items()
        ),
    ]
    if fusing and len(platforms) == 1 and platforms[0] in cost_model.PLATFORMS:
        from jaxkernels._src.fusion import pipeline

        explanation.regions, explanation.stops = pipeline.explain(
            module, platforms[0], fusing.always, fusing.excluded
        )
    return explanation
