"""Decides which regions of a block become kernels, and puts the calls in their place."""

import dataclasses
import functools
import math

from jaxkernels._src.fusion import calls, report
from jaxkernels._src.fusion.batch import axes, census, loops, member, operations, regions, votes
from jaxkernels._src.fusion.batch.axes import Axis
from jaxkernels._src.fusion.batch.loops import Obstacle
from jaxkernels._src.fusion.batch.member import Member
from jaxkernels._src.fusion.batch.regions import Region
from jaxkernels._src.fusion.graph import simplify, writing
from jaxkernels._src.fusion.graph.nodes import Block, Node, Value, splice
from jaxkernels._src.fusion.lanes import checking, schedule
from jaxkernels._src.fusion.lanes.ir import INT32
from jaxkernels._src.fusion.lowering import kernel, prepare
from jaxkernels._src.routing import fusion as routing

_MOST_AXES = 6  # That are tried in a block. The true batch is nearly always the first.
_FEWEST_SHOWN = 20  # Operations in a region, for `explain` to say why it is not fused.


@dataclasses.dataclass
class _Plan:
    member: Member
    census: routing.Census


@dataclasses.dataclass
class Planner:
    backend: calls.Backend
    always: bool
    excluded: frozenset[str]
    # Only plan, and write no kernels.
    explaining: bool = False
    kernels: int = 0
    regions: list[report.Region] = dataclasses.field(default_factory=list)
    stops: list[report.Stop] = dataclasses.field(default_factory=list)

    def fuse(self, block: Block, repeats: float = 1) -> None:
        """Along each axis, then with no batch, and then inside the loops that remain."""
        candidates = axes.find(block)[:_MOST_AXES]
        obstacles: dict[Node, Obstacle] = {}
        declined: list[tuple[Region, report.Region]] = []
        for axis in (*candidates, Axis(1)):
            declines = functools.partial(self._declines, axis)
            cutter = regions.Cutter(block, axis, self._refuses, declines)
            obstacles = cutter.obstacles | obstacles
            accepted = []
            for region in cutter.regions():
                plan = self._plan(region, axis, candidates if axis.extent > 1 else [])
                reason = self._why_not(plan, repeats)
                if self.explaining:
                    described = self._describe(region, plan, reason, cutter.borders(region))
                    if reason:
                        declined.append((region, described))
                    else:
                        self.regions.append(described)
                if not reason:
                    accepted.append((region, plan))
            self._replace(block, accepted)
        if self.explaining:
            self._note_leftovers(block, obstacles, declined)
        for node in block.nodes:
            if node.op in ("while", "case") and not node.attributes.get("fallback"):
                for inner in loops.running_blocks(node):
                    self.fuse(inner, repeats * (axes.trips(node) if node.op == "while" else 1))

    def _refuses(self, node: Node) -> str | None:
        excluded = operations.name_of(node) in self.excluded
        return "it is excluded" if excluded else self.backend.why_not_node(node)

    def _declines(self, axis: Axis, node: Node, touched: bool, reads_memory: bool) -> str | None:
        kind = census.kind_of(node)
        if self.always or kind in (None, "loop"):
            return None

        def share(value: Value, port: axes.Port) -> int:
            return value.size // (axis.extent if port in axis.strides else 1)

        sizes = [share(value, (node, i)) for i, value in enumerate(node.operands)]
        operand = sizes[0]
        if not touched or axis.extent == 1:
            kind, operand = "shared", max(*sizes, node.result.size)
        elif node.op == "scatter" and node in axis.eliminated_by:
            kind = "sum"
        elif kind in ("product", "routine"):
            operand = min(max(sizes), max(math.prod(x.shape[-2:]) for x in node.operands))
        elif (node, 0) not in axis.strides:  # A table that all members share is read in place.
            reads_memory = False
        moved = census.moved(node).size // axis.extent
        return self.backend.costs.why_node_stays(kind or "", moved, operand, reads_memory)

    def _measure(self, region: Region, batch: list[Axis]) -> _Plan:
        share = member.extract(region, batch)
        votes.localize(share.body)
        return _Plan(share, self.backend.census(share))

    def _plan(self, region: Region, axis: Axis, others: list[Axis]) -> _Plan:
        """Spreads the region along further axes, as long as that is predicted to help."""
        batch, best = [axis], self._measure(region, [axis])
        for other in others:
            if other is not axis and regions.also_fits(region, batch, other):
                # Lanes go along the axis whose members lie closest together.
                wider = sorted([*batch, other], key=lambda each: -max(each.strides.values()))
                plan = self._measure(region, wider)
                before, after = map(
                    self.backend.costs.kernel_nanoseconds, (best.census, plan.census)
                )
                if after < 0.9 * before:
                    batch, best = [*batch, other], plan
        return best

    def _why_not(self, plan: _Plan, repeats: float) -> str | None:
        counts = plan.census
        largest = max((work.largest_bytes for work in counts.work), default=0)
        footprint = largest + counts.kept_bytes + 8 * (counts.transferred + counts.summed)
        inputs = max((value.size for value in plan.member.body.parameters), default=0)
        if footprint * counts.width > routing.MOST_SCRATCH_BYTES or inputs >= 2**30:
            return "a member is too large"
        if reason := self.backend.why_not_member(plan.member):
            return reason
        return None if self.always else self.backend.costs.why_not_worth_it(counts, repeats)

    def _compile(self, plan: _Plan) -> calls.Call:
        share, backend = plan.member, self.backend
        share.body = prepare.prepare(share.body)
        expansion = census.expansion(share, plan.census, backend.costs)
        row_lanes = census.row_lanes(share, backend.machine.vector_bytes)
        lowered = kernel.lower(share, backend.machine, *expansion, row_lanes, plan.census.team)
        procedures = schedule.schedule(lowered)
        if self.always:
            checking.check(procedures)
        return backend.compile(calls.Kernel(share, procedures), plan.census)

    def _calls(self, region: Region, plan: _Plan) -> list[Node]:
        inputs, origin = [each.value for each in plan.member.inputs], region.nodes[-1].origin
        if self.explaining:
            return [Node(writing.EMITTED, inputs, list(region.outputs), origin=origin)]
        call = self._compile(plan)
        attributes = {"emit": call.emit}
        if not call.kernel.gives_up:
            return [Node(writing.EMITTED, inputs, list(region.outputs), attributes, [], origin)]
        results, gave_up = [value.twin() for value in region.outputs], Value((), INT32)
        unfused = Block([], [], [])
        unfused.operands = splice(Block([], region.nodes, region.outputs), [], unfused.nodes)
        branches = [Block([], [], results), unfused]
        return [
            Node(writing.EMITTED, inputs, [*results, gave_up], attributes, [], origin),
            Node("case", [gave_up], list(region.outputs), {"fallback": True}, branches, origin),
        ]

    def _replace(self, block: Block, accepted: list[tuple[Region, _Plan]]) -> None:
        if not accepted:
            return
        self.kernels += len(accepted)
        made = {region.nodes[-1]: self._calls(region, plan) for region, plan in accepted}
        gone = {n for region, _ in accepted for n in region.nodes if n.op not in operations.LIGHT}
        nodes = [
            each
            for node in block.nodes
            for each in (*([] if node in gone else [node]), *made.get(node, ()))
        ]
        # A light node that only the kernels needed may refer to values that no longer exist.
        uses = [
            value for node in nodes if node.op not in operations.LIGHT for value in node.inputs()
        ]
        needed, block.nodes = {*uses, *block.operands}, []
        for node in reversed(nodes):
            if node.op not in operations.LIGHT or node.result in needed:
                needed.update(node.operands)
                block.nodes.append(node)
        block.nodes.reverse()
        simplify.restore_order(block)

    def _describe(
        self, region: Region, plan: _Plan, reason: str | None, borders: list[Obstacle]
    ) -> report.Region:
        nodes = [inner for node in region.nodes for inner in loops.running_nodes(node)]
        heavy = [node for node in nodes if node.op not in operations.LIGHT]
        return report.Region(
            plan.member.batch_shape,
            len(heavy),
            sum(node.op == "while" for node in nodes),
            plan.census.votes > 0,
            next(filter(None, map(report.source_of, heavy)), ""),
            reason,
            tuple(dict.fromkeys(report.stop(*each) for each in borders)),
        )

    def _note_leftovers(
        self,
        block: Block,
        obstacles: dict[Node, Obstacle],
        declined: list[tuple[Region, report.Region]],
    ) -> None:
        """Each node that stays with XLA is accounted for once, by the best axis that had it."""
        left = set(block.nodes)
        for node in block.nodes:
            if node.op == "while" and node in obstacles:
                self.stops.append(report.stop(*obstacles[node]))
                left.remove(node)
        for region, described in declined:
            heavy = {node for node in region.nodes if node.op not in operations.LIGHT}
            if heavy <= left and (described.loops or described.operations >= _FEWEST_SHOWN):
                left -= heavy
                self.regions.append(described)
