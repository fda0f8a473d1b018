"""Loops that count, as `scan` and `fori_loop` do."""

from jaxkernels._src.fusion.graph import simplify
from jaxkernels._src.fusion.graph.nodes import Block, Node, Value


def counter(loop: Node) -> tuple[int, int] | None:
    """For a loop that counts from 0 to a constant: its counter's slot, and the number of trips."""
    head, body = loop.blocks
    test = head.operands[0].node
    if not test or test.op != "compare" or test["comparison_direction"] != "LT":
        return None
    if test.operands[0] not in head.parameters or test.operands[0].dtype.kind not in "iu":
        return None
    index = head.parameters.index(test.operands[0])
    step, limit = body.operands[index].node, test.operands[1].known
    if not step or step.op != "add" or step.operands[0] is not body.parameters[index]:
        return None
    if limit is None or step.operands[1].known != 1 or loop.operands[index].known != 0:
        return None
    return index, max(limit, 0)


def _affine(value: Value, counter: Value, depth: int = 4) -> tuple[int, int] | None:
    """(a, b), if the value is a * counter + b."""
    node, number = value.node, value.known
    if value is counter or number is not None:
        return (1, 0) if value is counter else (0, number)
    if not node or not depth or node.op not in ("add", "subtract"):
        return None
    x, y = (_affine(operand, counter, depth - 1) for operand in node.operands)
    sign = 1 if node.op == "add" else -1
    return x and y and (x[0] + sign * y[0], x[1] + sign * y[1])


def row_number(loop: Node, slot: int) -> tuple[int, int] | None:
    """For a counting loop that updates a slot: (a, b), if trip i writes from row a * i + b."""
    body, writer, counted = loop.blocks[1], loop.blocks[1].operands[slot].node, counter(loop)
    return _affine(writer.operands[2], body.parameters[counted[0]]) if writer and counted else None


def stacked_rows(loop: Node) -> dict[int, Value]:
    """By slot: the row that each trip writes, where the loop writes every row and reads none."""
    counted, (head, body) = counter(loop), loop.blocks
    if not counted:
        return {}
    users, rows = simplify.users(Block([], [loop], [])), {}
    trips = counted[1]
    for index, value in enumerate(body.operands):
        writer, before = value.node, body.parameters[index]
        if not writer or writer.op != "dynamic_update_slice" or not value.shape:
            continue
        alone = users[before] == [(writer, 0)] and len(users[value]) == 1
        whole = value.shape[0] == trips and writer.operands[1].shape == (1, *value.shape[1:])
        in_order = row_number(loop, index) in ((1, 0), (-1, trips - 1))
        if alone and whole and in_order and not users[head.parameters[index]]:
            rows[index] = writer.operands[1]
    return rows
