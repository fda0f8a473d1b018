"""Finds the arrays that hold one known number, and takes the branches that they choose."""

from typing import Any

from jaxkernels._src.fusion.batch import operations
from jaxkernels._src.fusion.graph.nodes import OPAQUE, Block, Node, Value, substitute
from jaxkernels._src.fusion.lanes.builder import Builder
from jaxkernels._src.fusion.lanes.ir import Machine, Scalar
from jaxkernels._src.fusion.scalars import rules

_COPIES = frozenset(
    ("broadcast_in_dim", "reshape", "transpose", "slice", "reverse", "dynamic_slice", "gather")
)


def _number(node: Node, operands: list[Value], builder: Builder) -> Any:
    if node.op == "constant":
        return node["value"].splat
    if node.op in _COPIES:
        return operands[0].known
    if node.op == "select" and operands[0].known is not None:
        return operands[1 if operands[0].known else 2].known
    if node.op not in rules.NAMES or any(value.known is None for value in operands):
        return None
    if any(value.dtype.kind == "c" for value in operands) or operations.why_unsupported(node):
        return None
    if operations.work_per_entry(node) > 12:  # The builder does not fold the long functions.
        return None
    scalars = [builder.const(value.known, value.dtype) for value in operands]
    result = rules.apply(node.op, scalars, node.result.dtype, node.attributes)
    return result.detail if isinstance(result, Scalar) and result.op == "const" else None


def propagate(body: Block, machine: Machine) -> None:
    builder, replacements = Builder(machine), dict[Value, Value]()

    def visit(block: Block, into: list[Node]) -> list[Node]:
        for node in block.nodes:
            node.operands = [replacements.get(value, value) for value in node.operands]
            index = node.operands[0].known if node.op == "case" and not node.attributes else None
            if index is not None:
                taken = node.blocks[index if 0 <= index < len(node.blocks) else -1]
                visit(taken, into)
                results = (replacements.get(value, value) for value in taken.operands)
                replacements.update(zip(node.results, results, strict=True))
                continue
            for inner in node.blocks:
                inner.nodes = visit(inner, [])
            if node.op == "optimization_barrier":
                for result, operand in zip(node.results, node.operands, strict=True):
                    result.known = operand.known
            elif len(node.results) == 1 and node.result.dtype != OPAQUE:
                node.result.known = _number(node, node.operands, builder)
            into.append(node)
        return into

    body.nodes = visit(body, [])
    substitute(body, replacements)
