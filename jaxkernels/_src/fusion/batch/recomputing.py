"""Large arrays that follow cheaply from small ones, such as a stencil's weights from a position.

A later region computes them again. Otherwise they would wait in memory for it, which XLA's own
fusion avoids.
"""

from collections.abc import Sequence

from jaxkernels._src.fusion.batch import operations
from jaxkernels._src.fusion.batch.axes import Axis
from jaxkernels._src.fusion.batch.regions import Region
from jaxkernels._src.fusion.graph.nodes import Node, Value, used

_MOST_NODES, _MOST_WORK, _LEAST_GROWTH = 100, 8, 4


def _is_cheap(node: Node) -> bool:
    if operations.is_elementwise(node):
        return operations.work_per_entry(node) <= _MOST_WORK
    return node.op in operations.LIGHT | operations.MOVES | {"gather", "reduce"}


def recipe(value: Value, region: Region, batch: Sequence[Axis]) -> set[Node]:
    """The nodes of other regions that this one should repeat for an input: mostly none."""
    nodes, sources, waiting = set[Node](), set[Value](), [value]
    while waiting:
        each = waiting.pop()
        node = each.node
        if each.known is not None or node in nodes:
            continue
        if node is None or node not in region.admitted:  # It will exist, whatever is fused.
            sources.add(each)
            continue
        inner = [use for use in node.outside_uses() if used(use).node in region.admitted]
        fits = all(node not in x.eliminated_by and all(map(x.agrees, inner)) for x in batch)
        if not fits or not _is_cheap(node) or len(nodes) == _MOST_NODES:
            return set()
        nodes.add(node)
        waiting += node.inputs()
    return nodes if _LEAST_GROWTH * sum(each.size for each in sources) <= value.size else set()
