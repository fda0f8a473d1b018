"""The pass from a StableHLO module to one that calls fused kernels."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from jax.interpreters.mlir import ir
from jaxlib.mlir.dialects import sdy

from jaxkernels._src.core import modules
from jaxkernels._src.fusion import calls, constants, report
from jaxkernels._src.fusion.batch import operations
from jaxkernels._src.fusion.cpu import backend as cpu
from jaxkernels._src.fusion.cuda import backend as cuda
from jaxkernels._src.fusion.graph import reading, simplify, writing
from jaxkernels._src.fusion.graph.nodes import OPAQUE, Block, Node
from jaxkernels._src.fusion.planner import Planner

# By platform: finds its back end, or says why it has none.
BACKENDS: dict[str, Callable[[], calls.Backend | str]] = {"cpu": cpu.find, "cuda": cuda.find}
# Likewise those for a saved module, best first, by the names that the libraries choose them by.
SAVED_BACKENDS: dict[str, Callable[[], Mapping[str, calls.Backend] | str]] = {
    "cpu": cpu.for_saving,
    "cuda": cuda.for_saving,
}


def _isolate_errors(body: Block) -> None:
    """What only an error message needs must not keep the rest out of a kernel."""
    uses = None
    for block in list(simplify.blocks_within(body)):
        for node in reversed(block.nodes):
            for branch in node.blocks if node.op == "case" else ():
                if operations.gives_up(node, branch):
                    uses = uses or simplify.users(body)
                    simplify.sink_into(branch, block, uses)


def _manual_devices(module: Any, node: Node) -> int:
    """Among how many devices a `shard_map` itself splits its operands."""
    attributes = node.origin[0].attributes
    shardings = sdy.TensorShardingPerValueAttr(attributes["out_shardings"]).shardings
    if not shardings:
        return 1
    name = ir.FlatSymbolRefAttr(sdy.TensorShardingAttr(shardings[0]).mesh_or_ref).value
    mesh = sdy.MeshAttr(ir.SymbolTable(module.operation)[name].attributes["mesh"])
    manual = set(sdy.ManualAxesAttr(attributes["manual_axes"]))
    return math.prod(axis.size for axis in map(sdy.MeshAxisAttr, mesh.axes) if axis.name in manual)


def _local_blocks(module: Any, body: Block) -> list[Block]:
    """Those that XLA will not split among devices. It would have to gather a kernel's operands."""
    partitions = modules.attribute(module.operation, "mhlo.num_partitions")
    devices = 1 if partitions is None else partitions.value
    maps = [node for node in body.walk() if node.op == "sdy.manual_computation"]
    local = [node.blocks[0] for node in maps if _manual_devices(module, node) == devices]
    return local if devices > 1 else [body, *local]


def _has_symbolic_shape(node: Node) -> bool:
    """JAX resolves these later, and must then see all the arithmetic on dimensions."""
    dynamic = any(x.dtype == OPAQUE and "?" in str(x.type) for x in node.results)
    return dynamic or operations.target_of(node) == "shape_assertion"


def _refusal(reason: str) -> report.Report:
    return report.Report((), (report.Stop("the program", "", reason),))


def _run(
    module: Any,
    backend: calls.Backend | str,
    always: bool,
    excluded: frozenset[str],
    explaining: bool,
) -> report.Report:
    if isinstance(backend, str):
        return _refusal(backend)
    with module.context, module.operation.location:
        main, body = reading.read(module)
        if any(map(_has_symbolic_shape, body.walk())):
            return _refusal("it calls an exported function of symbolic shape")
        if not _local_blocks(module, body):
            return _refusal("it runs on several devices, and only the body of a shard_map is fused")
        simplify.forward_invariants(body)
        simplify.unshare_fills(body)
        constants.propagate(body, backend.machine)
        simplify.remove_dead(body)
        _isolate_errors(body)
        planner = Planner(backend, always, excluded, explaining)
        for block in _local_blocks(module, body):
            planner.fuse(block)
        if planner.kernels and not explaining:
            simplify.remove_dead(body)
            writing.replace_main(module, main, body)
    return report.Report(tuple(planner.regions), tuple(planner.stops))


def fuse(module: Any, platform: str, always: bool, excluded: frozenset[str]) -> None:
    """Changes the module, unless something is raised."""
    _run(module, BACKENDS[platform](), always, excluded, explaining=False)


def fuse_with(module: Any, backend: calls.Backend, always: bool) -> None:
    _run(module, backend, always, frozenset(), explaining=False)


def explain(module: Any, platform: str, always: bool, excluded: frozenset[str]) -> report.Report:
    """What `fuse` would do."""
    return _run(module, BACKENDS[platform](), always, excluded, explaining=True)
