"""On a GPU, JAX writes a running total as `chlo.scan`. The graph has it as a `reduce_window`."""

import numpy as np

from jaxkernels._src.fusion.graph.attributes import Literal
from jaxkernels._src.fusion.graph.nodes import Block, Node, Value

# The attribute of such a `reduce_window` that holds the scan, which is what is written back.
ORIGINAL = "scan"


def _of_scalars(step: Block) -> Block | None:
    """The step for one entry, with the total first."""
    scalars = {value: Value((), value.dtype) for value in step.parameters}
    nodes = []
    for node in step.nodes:
        sources = node.results if node.op == "constant" else node.operands
        spreads = node.op in ("constant", "broadcast_in_dim", "reshape")
        if (
            node.blocks
            or (spreads and sources[0].size != 1)
            or not scalars.keys() >= {*node.operands}
        ):
            return None
        scalars.update({value: Value((), value.dtype) for value in node.results})
        operands, results = ([scalars[x] for x in each] for each in (node.operands, node.results))
        nodes.append(Node(node.op, operands, results, node.attributes, [], node.origin))
    output, total = step.operands
    if output is not total or total not in scalars:
        return None
    return Block([scalars[value] for value in reversed(step.parameters)], nodes, [scalars[total]])


def as_window(scan: Node) -> Node | None:
    """A node that gives the scan's first result, if it is a plain running total."""
    if len(scan.operands) != 2 or len(scan.results) != 2 or len(scan.blocks[0].parameters) != 2:
        return None
    (x, start), dim = scan.operands, scan["dimension"]
    if start.node and start.node.op == "broadcast_in_dim":
        start = start.node.operands[0]
    step = _of_scalars(scan.blocks[0])
    if start.shape or not step or (scan.result.shape, scan.result.dtype) != (x.shape, x.dtype):
        return None
    padding = np.zeros((x.ndim, 2), np.int64)
    padding[dim, int(scan.attributes.get("is_reverse", False))] = x.shape[dim] - 1
    attributes = {
        "window_dimensions": tuple((padding.sum(1) + 1).tolist()),
        "padding": Literal(lambda: padding, False),
        ORIGINAL: scan,
    }
    return Node("reduce_window", [x, start], [scan.result.twin()], attributes, [step], scan.origin)
