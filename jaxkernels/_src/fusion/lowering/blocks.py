"""Lowers a block, node by node."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxkernels._src.fusion.graph.nodes import Node
from jaxkernels._src.fusion.lowering import (
    control,
    elementwise,
    indexing,
    products,
    reductions,
    routines,
    shapes,
)
from jaxkernels._src.fusion.lowering.scope import Scope
from jaxkernels._src.fusion.lowering.tensors import Cells, Tensor

_RULES: dict[str, Callable[[Scope, Node], Any]] = {
    "constant": shapes.constant,
    "iota": shapes.iota,
    "broadcast_in_dim": shapes.broadcast,
    "reshape": shapes.reshape,
    "transpose": shapes.transpose,
    "slice": shapes.slice_,
    "reverse": shapes.reverse,
    "concatenate": shapes.concatenate,
    "pad": shapes.pad,
    "dynamic_slice": indexing.dynamic_slice,
    "dynamic_update_slice": indexing.dynamic_update_slice,
    "gather": indexing.gather,
    "scatter": indexing.scatter,
    "reduce": reductions.reduce,
    "reduce_window": reductions.cumulative,
    "sort": reductions.sort,
    "top_k": reductions.top_k,
    "dot_general": products.dot_general,
    "custom_call": routines.custom_call,
    "while": control.loop,
    "case": control.case,
    "vote": control.vote,
    "lanes_vote": control.lanes_vote,
    "give_up": control.give_up,
    "optimization_barrier": lambda scope, node: [scope[value] for value in node.operands],
}
# These may overwrite memory, which a postponed node might still have to read.
_OVERWRITING = frozenset(("dynamic_update_slice", "scatter", "while", "case"))


def lower_block(scope: Scope) -> list[Tensor]:
    postponed = elementwise.Postponed(scope)
    for scope.position, node in enumerate(scope.block.nodes):  # noqa: B020
        if postponed.accepts(node):
            postponed.add(node)
            continue
        if node.op == "reduce":
            postponed.join(node)
        postponed.compute(None if node.op in _OVERWRITING else scope.inputs[scope.position])
        if node.op not in ("while", "case", "give_up") and not any(x.size for x in node.results):
            results = [
                Cells(scope.builder, np.empty(x.shape, object), x.dtype) for x in node.results
            ]
        else:
            results = _RULES.get(node.op, elementwise.small)(scope, node)
        for value, tensor in zip(
            node.results, results if isinstance(results, list) else [results], strict=True
        ):
            scope.define(value, tensor)
    scope.position = len(scope.block.nodes)
    postponed.compute()
    return [scope[value] for value in scope.block.operands]
