"""LU and Cholesky factors of one tiny real matrix, written out. Each rule gives None for any other.

The arithmetic and the statuses are those of csrc/algorithms, and a test holds the two together.
"""

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jaxkernels._src.fusion.batch import operations
from jaxkernels._src.fusion.graph.nodes import Node
from jaxkernels._src.fusion.lanes.ir import INT32, Scalar
from jaxkernels._src.fusion.lowering.scope import Scope
from jaxkernels._src.fusion.lowering.tensors import Cells, Tensor
from jaxkernels._src.fusion.scalars import floats

_LARGEST_ORDER = 4
_NOT_FINITE = -1


def _matrix(scope: Scope, node: Node, integers: Sequence[int]) -> Any:
    """A copy of the operand's cells, if the other results are int32 of these sizes."""
    (a,), (factor, *others) = node.operands, node.results
    order = a.shape[-1]
    if (a.shape, a.dtype) != (factor.shape, factor.dtype) or a.dtype.kind != "f":
        return None
    if [(x.size, x.dtype) for x in others] != [(size, INT32) for size in integers]:
        return None
    fits = a.shape[-2] == order <= _LARGEST_ORDER and a.size == order**2 and scope.is_small(a.shape)
    return scope[a].cells().reshape(order, order).copy() if fits else None


def _status(bad_pivots: Sequence[Scalar], inputs: Iterable[Scalar]) -> Scalar:
    status = bad_pivots[0].builder.const(0, INT32)
    for number, bad in reversed(list(enumerate(bad_pivots, 1))):
        status = bad.select(number, status)
    return functools.reduce(operator.and_, map(floats.is_finite, inputs)).select(
        status, _NOT_FINITE
    )


def _results(scope: Scope, node: Node, *cells: Any) -> list[Tensor]:
    return [
        Cells(scope.builder, np.array(each, object).reshape(value.shape), value.dtype)
        for each, value in zip(cells, node.results, strict=True)
    ]


def _eliminated(a: Any, i: int, j: int, steps: int) -> Scalar:
    """Products are rounded, and what is left below the entry's last place is zero, so that a
    singular matrix stays singular."""
    left = a[i, j]
    for p in range(steps):
        left -= a[i, p].apply("rounded_mul", a[p, j])
    negligible = abs(left) < abs(a[i, j]) * (floats.format_of(left).eps / 2)
    return negligible.select(0, left) if steps > 1 else left


def _raise_pivot(a: Any, k: int) -> Scalar:
    """Exchanges row k with the first that is largest in column k, and returns that one's number."""
    largest, pivot, displaced = abs(a[k, k]), a[k, k].builder.const(k, INT32), a[k].copy()
    for i in range(k + 1, len(a)):
        larger = abs(a[i, k]) > largest
        pivot, largest = larger.select(i, pivot), larger.select(abs(a[i, k]), largest)
    for i in range(k + 1, len(a)):
        a[k] = list(map(pivot.eq(i).select, a[i], a[k]))
        a[i] = list(map(pivot.eq(i).select, displaced, a[i]))
    return pivot


def lu(scope: Scope, node: Node) -> list[Tensor] | None:
    order = node.operands[0].shape[-1]
    if (a := _matrix(scope, node, [order, 1])) is None:
        return None
    inputs, pivots, zeros = list(a.flat), [], []
    for k in range(order):
        a[k:, k] = [_eliminated(a, i, k, k) for i in range(k, order)]
        pivots.append(_raise_pivot(a, k))
        zeros.append(a[k, k].eq(0))
        for i in range(k + 1, order):
            a[i, k] /= zeros[k].select(1, a[k, k])
            a[k, i] = _eliminated(a, k, i, k)
    return _results(scope, node, a, pivots, _status(zeros, inputs))


def cholesky(scope: Scope, node: Node) -> list[Tensor] | None:
    if (cells := _matrix(scope, node, [1])) is None:
        return None
    flags = operations.flags(node)
    a = cells if flags["lower"] else cells.T
    triangle = [(i, j) for i in range(len(a)) for j in range(i + 1)]
    for i, j in triangle:
        if flags["symmetrize"] and i != j:
            a[i, j] = a[i, j] * 0.5 + a[j, i] * 0.5
    inputs, bad_pivots = [a[index] for index in triangle], []
    for i, j in triangle:
        left = a[i, j]
        for p in range(j):
            left -= a[i, p] * a[j, p]
        if i == j:
            bad_pivots.append(~(left > 0))
            a[i, i] = left.apply("sqrt")
        else:
            a[i, j], a[j, i] = left * (1 / a[j, j]), left.like(0)
    status = _status(bad_pivots, inputs)
    for index in triangle:
        a[index] = status.eq(0).select(a[index], np.nan)
    return _results(scope, node, cells, status)
