"""Passes that tidy a graph and change none of its results."""

import collections
import heapq
from collections.abc import Iterator
from typing import Any

from jaxkernels._src.fusion.graph.nodes import OPAQUE, Block, Node, Use, Value, substitute, used

_ACTIONS = frozenset(("send", "recv", "infeed", "outfeed", "func.call", "give_up"))


def has_effect(node: Node) -> bool:
    """Whether it must run even if nothing uses its results. Its blocks are not examined."""
    return (
        node.op in _ACTIONS
        or bool(node.attributes.get("has_side_effect"))
        or "channel_handle" in node.attributes
        or (not node.results and not node.blocks)
    )


def has_slots(node: Node) -> bool:
    """Whether its results are independent, and may be dropped one by one."""
    return node.op in ("while", "case", "optimization_barrier") and not node.attributes


def slot(node: Node, index: int) -> tuple[list[Use], list[Value]]:
    """The uses that feed one result of a loop, a branch or a barrier, and what they become."""
    if node.op == "case":
        return [(block, index) for block in node.blocks], [node.results[index]]
    parameters = [block.parameters[index] for block in node.blocks]
    uses: list[Use] = [(node, index), *((block, index) for block in node.blocks[1:])]
    return uses, [node.results[index], *parameters]


def _keep_slots(node: Node, kept: list[int]) -> None:
    def only(values: list[Value]) -> list[Value]:
        return [values[index] for index in kept]

    node.results = only(node.results)
    if node.op != "case":
        node.operands = only(node.operands)
    for block in node.blocks:
        if node.op == "while":
            block.parameters = only(block.parameters)
        if node.op == "case" or block is node.blocks[1]:
            block.operands = only(block.operands)


def forward_invariants(body: Block) -> None:
    """What a loop or a branch only passes on is used directly instead."""
    replacements: dict[Value, Value] = {}

    def resolved(value: Value) -> Value:
        while value in replacements:
            value = replacements[value]
        return value

    def visit(block: Block) -> None:
        for node in block.nodes:
            for inner in node.blocks:
                visit(inner)
            if node.blocks and has_slots(node):
                for index in range(len(node.results)):
                    uses, values = slot(node, index)
                    sources = {resolved(used(use)) for use in uses}.difference(values)
                    if len(sources) == 1 and values[0].dtype != OPAQUE:
                        replacements.update(dict.fromkeys(values, sources.pop()))

    visit(body)
    substitute(body, replacements)


def remove_dead(body: Block) -> None:
    needs: dict[Any, list[Any]] = collections.defaultdict(list)
    stack: list[Any] = list(body.operands)

    def visit(block: Block, parent: Node | None) -> None:
        for node in block.nodes:
            needs[node].append(parent)
            if has_effect(node):
                stack.append(node)
            if has_slots(node):
                if node.blocks:
                    needs[node] += node.blocks[0].operands if node.op == "while" else node.operands
                for index in range(len(node.results)):
                    uses, values = slot(node, index)
                    for value in values:
                        needs[value] += [values[0], *map(used, uses)]
            else:
                needs[node] += node.operands
                needs[node] += [value for inner in node.blocks for value in inner.operands]
            for inner in node.blocks:
                visit(inner, node)

    visit(body, None)
    live = set()
    while stack:
        item = stack.pop()
        if item not in live:
            live.add(item)
            stack += needs.get(item, ())
            if isinstance(item, Value):
                stack.append(item.node)

    def sweep(block: Block) -> None:
        block.nodes = [node for node in block.nodes if node in live]
        for node in block.nodes:
            if has_slots(node):
                _keep_slots(node, [i for i, result in enumerate(node.results) if result in live])
            for inner in node.blocks:
                sweep(inner)

    sweep(body)


def users(body: Block) -> dict[Value, list[Use]]:
    found: dict[Value, list[Use]] = collections.defaultdict(list)
    for use in body.uses():
        found[used(use)].append(use)
    return found


def blocks_within(body: Block) -> Iterator[Block]:
    yield body
    for node in body.nodes:
        for block in node.blocks:
            yield from blocks_within(block)


def _fill(node: Node | None) -> list[Node]:
    """The nodes that make an array of one number or of indices, ending with this; or none."""
    if node is None or len(node.results) != 1 or node.result.size <= 1:
        return []
    if node.op in ("broadcast_in_dim", "reshape"):
        before = _fill(node.operands[0].node)
        return [*before, node] if before or node.operands[0].size == 1 else []
    splat = node.op == "constant" and node["value"].splat is not None
    return [node] if splat or node.op == "iota" else []


def unshare_fills(body: Block) -> None:
    """Gives each use of such an array its own copy, in which the batch may lie another way."""
    uses = users(body)
    for block in list(blocks_within(body)):
        nodes = []
        for node in block.nodes:
            nodes.append(node)
            steps = _fill(node)
            shared = any(len(uses[step.result]) > 1 for step in steps)
            for owner, index in uses[node.result] if shared else ():
                if isinstance(owner, Node) and _fill(owner):
                    continue
                operands = steps[0].operands
                for step in steps:
                    copy = step.result.twin()
                    nodes.append(
                        Node(step.op, [*operands], [copy], step.attributes, [], step.origin)
                    )
                    operands = [copy]
                owner.operands[index] = copy
        block.nodes = nodes


def sink_into(branch: Block, block: Block, uses: dict[Value, list[Use]]) -> None:
    """Moves into a branch the nodes of the enclosing block that only it needs."""
    inside: set[Any] = {*branch.walk(), *blocks_within(branch)}
    staying = []
    for node in reversed(block.nodes):
        owners = [owner for result in node.results for owner, _ in uses[result]]
        if owners and inside.issuperset(owners) and not any(map(has_effect, node.walk())):
            inside.update(node.walk(), *map(blocks_within, node.blocks))
            branch.nodes.insert(0, node)
        else:
            staying.append(node)
    block.nodes = staying[::-1]


def restore_order(block: Block) -> None:
    """Puts each node after those whose results it uses, and otherwise keeps their order."""
    number = {node: i for i, node in enumerate(block.nodes)}
    waiting, followers = {}, collections.defaultdict(list)
    last_effect = None
    for node in block.nodes:
        before = {value.node for value in node.inputs()}
        if any(map(has_effect, node.walk())):
            before.add(last_effect)
            last_effect = node
        before.intersection_update(number)
        waiting[node] = len(before)
        for each in before:
            followers[each].append(node)
    ready = [number[node] for node in block.nodes if not waiting[node]]
    ordered = []
    while ready:
        ordered.append(block.nodes[heapq.heappop(ready)])
        for node in followers[ordered[-1]]:
            waiting[node] -= 1
            if not waiting[node]:
                heapq.heappush(ready, number[node])
    assert len(ordered) == len(block.nodes), "a region has a cycle through XLA"
    block.nodes = ordered
