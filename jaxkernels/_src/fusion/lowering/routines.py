"""Calls of the library's targets. The smallest are written out: a call and its copies cost more."""

from collections.abc import Callable

from jaxkernels._src.fusion.batch import operations
from jaxkernels._src.fusion.graph.nodes import Node
from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lowering import cosines, factoring, products, shapes, substitution
from jaxkernels._src.fusion.lowering.scope import Scope
from jaxkernels._src.fusion.lowering.tensors import Tensor


def _call(scope: Scope, node: Node) -> list[Tensor]:
    target = node["call_target_name"]
    varying = any(scope[value].varying for value in node.operands)
    inputs = [scope[value].stored(varying) for value in node.operands]
    # An empty result has no place for the batch, so its shape still includes it.
    fields = list(zip(node.results, operations.signature(target).results, strict=True))  # type: ignore[union-attr]
    stack = next(field.batch_shape(value) for value, field in fields if value.size)
    outputs = [scope.new(stack + field.core_shape(x), x.dtype, varying) for x, field in fields]
    arguments = [
        [ir.Argument(x.array, x.dtype, x.shape) for x in each] for each in (inputs, outputs)
    ]
    scope.builder.add(ir.Routine(target, operations.flags(node), *arguments))
    return [scope.settled(output, backed=True) for output in outputs]


# Each gives None if the library is to be called after all.
_WRITTEN_OUT: dict[str, Callable[[Scope, Node], Tensor | list[Tensor] | None]] = {
    operations.MATMUL: products.matmul,
    operations.COSINES: cosines.transform,
    operations.UNDEFINED: shapes.zeros,
    "jaxkernels_getrf": factoring.lu,
    "jaxkernels_potrf": factoring.cholesky,
    "jaxkernels_trsm": substitution.solve,
    "jaxkernels_potrs": substitution.solve,
    "jaxkernels_lu_pivots_to_permutation": substitution.permutation,
}


def custom_call(scope: Scope, node: Node) -> Tensor | list[Tensor]:
    rule = _WRITTEN_OUT.get(node["call_target_name"])
    return (rule and rule(scope, node)) or _call(scope, node)
