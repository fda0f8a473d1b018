"""Small real substitutions and permutations, written out. Each rule gives None for any other."""

from typing import Any

import numpy as np

from jaxkernels._src.fusion.batch import operations
from jaxkernels._src.fusion.graph.nodes import Node
from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lowering import rows
from jaxkernels._src.fusion.lowering.scope import Scope
from jaxkernels._src.fusion.lowering.tensors import Cells, Tensor


def _substitute(scope: Scope, a: np.ndarray, x: np.ndarray, lower: bool, unit: bool) -> None:
    """Overwrites the columns of `x` with the solutions for a triangle of `a`."""
    a, x = (a, x) if lower else (a[::-1, ::-1], x[::-1])
    division = "pivot_div" if scope.builder.machine.is_gpu else "div"
    for run in rows.runs(x.shape[1:], 0, scope.kernel.row_lanes):
        columns, solved = [column for (column,) in run], list[Any]()
        for i in range(len(a)):
            left: Any = rows.pack(list(x[i, columns]))
            for j, known in enumerate(solved):
                left -= a[i, j] * known
            solved.append(left if unit else left.apply(division, a[i, i]))
            x[i, columns] = rows.unpack(solved[i], len(columns))


def solve(scope: Scope, node: Node) -> Tensor | None:
    (a, b), result, flags = node.operands, node.result, operations.flags(node)
    order, left = a.shape[-1], flags.get("left", True)
    fits = a.shape[-2] == order == b.shape[-2 if left else -1] and b.shape == result.shape
    if not fits or not a.dtype == b.dtype == result.dtype or result.dtype.kind != "f":
        return None  # If the call is wrong, the library will say why.
    if not scope.is_small(b.shape) or order * b.size > 4 * scope.kernel.written_products:
        return None
    lower = bool(flags["lower"])
    if operations.target_of(node) == "jaxkernels_potrs":
        transposes = [not lower, lower]
    else:
        transposes = [flags["transpose"] == left]  # x A = b is A^T x^T = b^T.
    matrices = np.broadcast_to(scope[a].cells(), (*b.shape[:-2], order, order))
    cells = scope[b].cells().copy()
    for index in np.ndindex(b.shape[:-2]):
        for transpose in transposes:
            matrix = matrices[index].T if transpose else matrices[index]
            x = cells[index] if left else cells[index].T
            _substitute(scope, matrix, x, lower != transpose, bool(flags.get("unit_diagonal")))
    return Cells(scope.builder, cells, result.dtype)


def permutation(scope: Scope, node: Node) -> Tensor | None:
    (pivots,), result = node.operands, node.result
    count = result.shape[-1]
    if pivots.shape[-1] > count or not pivots.dtype == result.dtype == ir.INT32:
        return None
    if not scope.is_small(result.shape) or count * result.size > scope.kernel.written_products:
        return None
    given = np.broadcast_to(scope[pivots].cells(), (*result.shape[:-1], pivots.shape[-1]))
    cells = np.empty(result.shape, object)
    for index in np.ndindex(result.shape[:-1]):
        order = [scope.builder.const(i, ir.INT32) for i in range(count)]
        for i, pivot in enumerate(given[index]):  # One that is out of range matches no row.
            displaced = order[i]
            for j in (j for j in range(count) if j != i):
                order[i] = pivot.eq(j).select(order[j], order[i])
                order[j] = pivot.eq(j).select(displaced, order[j])
        cells[index] = order
    return Cells(scope.builder, cells, result.dtype)
