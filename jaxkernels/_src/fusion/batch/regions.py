"""Cuts a block into regions: connected nodes that can be one kernel along an axis."""

import collections
import dataclasses
from collections.abc import Callable

from jaxkernels._src.fusion.batch import loops, operations
from jaxkernels._src.fusion.batch.axes import Axis
from jaxkernels._src.fusion.batch.loops import Obstacle
from jaxkernels._src.fusion.graph import writing
from jaxkernels._src.fusion.graph.nodes import Block, Node, Use, Value, used


@dataclasses.dataclass(eq=False)
class Region:
    nodes: list[Node]  # In order. Light ones also stay outside, for other users.
    outputs: list[Value]
    partial: set[Value]
    admitted: set[Node]  # To this region or to another that is cut with it.


class Cutter:
    """`declines(node, touched, reads_memory)` may give a reason to leave a node to XLA."""

    def __init__(
        self,
        block: Block,
        axis: Axis,
        refuses: loops.Refusal,
        declines: Callable[[Node, bool, bool], str | None],
    ) -> None:
        self._block, self._axis = block, axis
        self._uses = {node: node.outside_uses() for node in block.nodes}
        self._users: dict[Value, list[tuple[Node | None, Use]]] = collections.defaultdict(list)
        for node, uses in self._uses.items():
            for use in uses:
                self._users[used(use)].append((node, use))
        for index, value in enumerate(block.operands):
            self._users[value].append((None, (block, index)))
        self._partial: set[Value] = set()
        self._partial_within: dict[Node, set[Value]] = {}
        self._admitted: set[Node] = set()
        self._running: set[Use] = set()
        self.obstacles: dict[Node, Obstacle] = {}
        self._alarms: dict[Node, list[Node]] = {}
        self._admit(refuses, declines)
        for vote, (*steps, case) in self._alarms.items():
            if case not in self._admitted:
                self._admitted -= {vote, *steps}
                self.obstacles[vote] = Obstacle(vote, "it mixes members")

    def _alarm(self, vote: Node) -> list[Node]:
        """The nodes from a vote to a branch, if all it does is raise an error for some member."""
        path, outcome = [vote], operations.combiner(vote) == "or"
        while len(users := self._users[path[-1].result]) == 1 and (user := users[0][0]):
            path.append(user)
            if user.op == "case" and users[0][1] == (user, 0) and len(user.blocks) == 2:
                return path[1:] if operations.seems_to_raise(user.blocks[outcome]) else []
            if user.op == "not" and user.result.dtype == bool:
                outcome = not outcome
            elif user.op != "convert":
                break
        return []

    def _joins(self, use: Use) -> bool:
        """Whether a value can go from its producer to this use within a kernel."""
        value = used(use)
        if value.node not in self._admitted or use not in self._running:
            return False
        return self._axis.agrees(use) and value not in self._partial

    def _admit(
        self, refuses: loops.Refusal, declines: Callable[[Node, bool, bool], str | None]
    ) -> None:
        axis = self._axis
        for node in self._block.nodes:
            uses = self._uses[node]
            touched = axis.extent == 1 or any(map(axis.touches, loops.running_nodes(node)))
            sources = [use for use in uses if used(use).node in self._admitted]
            # A node that is the same for all members joins only to keep a region in one piece.
            glue = any(axis.agrees(use) and used(use) not in self._partial for use in sources)
            if (not touched and not sources) or node.op == writing.EMITTED:
                continue
            verdict = loops.admit(node, axis, refuses)
            if node in axis.eliminated_by and operations.is_vote(node):
                if alarm := self._alarm(node):
                    self._alarms[node] = alarm
                else:
                    verdict = Obstacle(node, "it mixes members")
            if not isinstance(verdict, Obstacle):
                first = node.operands[0].node if node.operands else None
                reads_memory = bool(node.operands) and first not in self._admitted
                if not touched and not (glue and all(map(axis.agrees, sources))):
                    mixes = not all(map(axis.agrees, sources))
                    verdict = Obstacle(node, "it mixes members" if mixes else "it follows a sum")
                elif reason := declines(node, touched, reads_memory):
                    verdict = Obstacle(node, reason)
            if isinstance(verdict, Obstacle):
                self.obstacles[node] = verdict
            else:
                self._admitted.add(node)
                self._running.update(loops.running_uses(node))
                self._partial |= verdict
                self._partial_within[node] = verdict

    def _levels(self) -> dict[Node, int]:
        """Nodes of one level are never joined by a path through XLA."""
        levels: dict[Node, int] = {}
        for node in self._block.nodes:
            levels[node] = 0
            for use in self._uses[node]:
                source = used(use).node
                if source in levels:
                    # What only a branch that gives up needs is recomputed if it does.
                    idle = node in self._admitted and use not in self._running
                    leaves = source in self._admitted and not self._joins(use) and not idle
                    levels[node] = max(levels[node], levels[source] + leaves)
        # What does not shrink its input is better computed where it is needed.
        for node in reversed(self._block.nodes):
            users = [pair for result in node.results for pair in self._users[result]]
            if not users or node.blocks:
                continue
            grows = all(x.size <= node.result.size for x in node.operands)
            if (grows or node in self._alarms) and all(
                user and self._joins(use) for user, use in users
            ):
                levels[node] = min(levels[user] for user, _ in users if user)
        return levels

    def _escapes(self, value: Value, members: set[Node]) -> bool:
        for user, _ in self._users[value]:
            if user and user.op in operations.LIGHT:
                if self._escapes(user.result, members):
                    return True
            elif user not in members:
                return True
        return False

    def regions(self) -> list[Region]:
        levels = self._levels()
        leaders: dict[object, object] = {}

        def leader(item: object) -> object:
            while leaders.setdefault(item, item) is not item:
                leaders[item] = leaders[leaders[item]]
                item = leaders[item]
            return item

        inputs: dict[tuple[Value, int], Node] = {}
        nodes = [node for node in self._block.nodes if node in self._admitted]
        for node in nodes:
            for use in self._uses[node]:
                source = used(use).node
                if source in self._admitted and levels[source] == levels[node]:
                    if source.op != "constant":
                        leaders[leader(source)] = leader(node)
                elif use in self._axis.strides:  # Those that share an input read it once.
                    sibling = inputs.setdefault((used(use), levels[node]), node)
                    leaders[leader(sibling)] = leader(node)
        groups: dict[object, list[Node]] = collections.defaultdict(list)
        for node in nodes:
            groups[leader(node)].append(node)
        found = []
        for group in groups.values():
            members = set(group)
            outputs = [
                result
                for node in group
                if node.op not in operations.LIGHT
                for result in node.results
                if self._escapes(result, members)
            ]
            if outputs:
                partial = {value for node in group for value in self._partial_within[node]}
                found.append(Region(group, outputs, partial, self._admitted))
        return found

    def borders(self, region: Region) -> list[Obstacle]:
        """What ended the region."""
        found = []
        values = list(region.outputs)
        for value in values:
            for user, use in self._users[value]:
                if user and user.op == writing.EMITTED:
                    continue
                if user in self.obstacles:
                    found.append(self.obstacles[user])
                elif user and user.op in operations.LIGHT:
                    values.append(user.result)
                elif user and value in self._partial and value.node:
                    found.append(Obstacle(value.node, "it sums over the batch"))
                elif user and not self._axis.agrees(use):
                    found.append(Obstacle(user, "it mixes members"))
        return list(dict.fromkeys(found))


def also_fits(region: Region, batch: list[Axis], axis: Axis) -> bool:
    """Whether a region can be spread along another axis as well."""
    nodes = [inner for node in region.nodes for inner in loops.running_nodes(node)]
    values = {value for node in nodes for value in node.results}
    values.update(x for node in nodes for block in node.blocks for x in block.parameters)
    for node in nodes:
        if node in axis.eliminated_by and node not in batch[0].eliminated_by:
            return False
        if node in batch[0].eliminated_by and node.result in axis.strides:
            return False
    if any(value in axis.strides for value in values & region.partial):
        return False
    uses = [use for node in region.nodes for use in loops.running_uses(node)]
    if not all(axis.agrees(use) for use in uses if used(use) in values):
        return False
    ports = [port for port in (*values, *uses) if port in axis.strides]
    for other in batch:
        for port in ports:
            if port in other.strides:
                (low, inner), (high, _) = sorted(
                    (each.strides[port], each.extent) for each in (axis, other)
                )
                if high % (low * inner):
                    return False
    return bool(ports)
