"""The pass from a StableHLO module to one that calls fused kernels."""

from typing import Any

from jaxkernels._src.fusion import constants, report
from jaxkernels._src.fusion.batch import operations
from jaxkernels._src.fusion.cpu import encoding, isas
from jaxkernels._src.fusion.graph import reading, simplify, writing
from jaxkernels._src.fusion.graph.nodes import Block
from jaxkernels._src.fusion.planner import Planner


def _isolate_errors(body: Block) -> None:
    """What only an error message needs must not keep the rest out of a kernel."""
    uses = None
    for block in list(simplify.blocks_within(body)):
        for node in reversed(block.nodes):
            for branch in node.blocks if node.op == "case" else ():
                if operations.gives_up(branch):
                    uses = uses or simplify.users(body)
                    simplify.sink_into(branch, block, uses)


def _local_blocks(module: Any, body: Block) -> list[Block]:
    """Those that XLA will not split among devices."""
    manual = [node.blocks[0] for node in body.walk() if _is_wholly_manual(module, node)]
    partitions = module.operation.attributes["mhlo.num_partitions"].value
    return manual if partitions > 1 else [body, *manual]


def _is_wholly_manual(module: Any, node: Any) -> bool:
    return node.op == "sdy.manual_computation"


def run(module: Any, always: bool, excluded: frozenset[str], explaining: bool) -> report.Report:
    """Changes the module, unless it is only `explaining` or something is raised."""
    isa = isas.find(encoding.active_isa())
    if isa is None:
        return report.Report((), (report.Stop("the program", "", "no code for this processor"),))
    with module.context, module.operation.location:
        main, body = reading.read(module)
        simplify.forward_invariants(body)
        constants.propagate(body, isa.machine)
        simplify.remove_dead(body)
        _isolate_errors(body)
        planner = Planner(isa, always, excluded, explaining)
        for block in _local_blocks(module, body):
            planner.fuse(block)
        if planner.kernels and not explaining:
            simplify.remove_dead(body)
            writing.replace_main(module, main, body)
    return report.Report(tuple(planner.regions), tuple(planner.stops))
