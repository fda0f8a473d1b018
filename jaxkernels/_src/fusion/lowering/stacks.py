"""A gradient's `scan` often saves one array twice, or beside its transpose. Once is enough."""

from jaxkernels._src.fusion.graph import counting
from jaxkernels._src.fusion.graph.nodes import Block, Node, Value
from jaxkernels._src.fusion.lowering.shapes import without_units


def _long_dims(value: Value) -> list[int]:
    return [dim for dim, extent in enumerate(value.shape) if extent != 1]


def _source(value: Value) -> tuple[Value, list[int]]:
    """What it is a transpose of, and the permutation, if dimensions of extent 1 are ignored."""
    node, same = value.node, list(range(len(_long_dims(value))))
    if not node or node.op not in ("reshape", "broadcast_in_dim", "transpose"):
        return value, same
    operand = node.operands[0]
    if node.op == "transpose":
        order = [_long_dims(operand).index(node["permutation"][dim]) for dim in _long_dims(value)]
    elif node.op == "broadcast_in_dim" and operand.size == value.size:
        order = sorted(same, key=lambda i: node["broadcast_dimensions"][_long_dims(operand)[i]])
    elif without_units(operand.shape) == without_units(value.shape):
        order = same
    else:
        return value, same
    source, inner = _source(operand)
    return source, [inner[i] for i in order]


def _transposed(stack: Value, order: list[int], like: Value, into: list[Node]) -> Value:
    def add(op: str, operand: Value, shape: tuple[int, ...], **attributes: object) -> Value:
        into.append(
            Node(op, [operand], [Value(shape, like.dtype, varying=like.varying)], attributes)
        )
        return into[-1].result

    plain = add("reshape", stack, (stack.shape[0], *without_units(stack.shape[1:])))
    dims = (0, *(1 + i for i in order))
    moved = add("transpose", plain, tuple(plain.shape[dim] for dim in dims), permutation=dims)
    return add("reshape", moved, like.shape)


def share(block: Block, replacements: dict[Value, Value]) -> None:
    nodes: list[Node] = []
    for node in block.nodes:
        nodes.append(node)
        for inner in node.blocks if node.op in ("while", "case") else ():
            share(inner, replacements)
        saved: dict[object, tuple[Value, list[int]]] = {}
        for index, row in counting.stacked_rows(node).items() if node.op == "while" else ():
            (source, order), stack = _source(row), node.results[index]
            key = (source, counting.row_number(node, index), stack.varying)
            first, first_order = saved.setdefault(key, (stack, order))
            if first is not stack and stack.size:
                relative = [first_order.index(dim) for dim in order]
                replacements[stack] = _transposed(first, relative, stack, nodes)
    block.nodes = nodes
