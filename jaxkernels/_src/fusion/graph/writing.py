"""From the graph back to MLIR."""

from typing import Any

from jax.interpreters import mlir
from jax.interpreters.mlir import ir
from jaxlib.mlir import passmanager
from jaxlib.mlir.dialects import stablehlo

from jaxkernels._src.fusion.graph import scans
from jaxkernels._src.fusion.graph.attributes import entries
from jaxkernels._src.fusion.graph.nodes import Block, Node, Value

# A node of this kind stands for whatever its attribute `emit` writes, given its operands.
EMITTED = "jaxkernels.emitted"
_FRONTEND, _FALLBACK = "mhlo.frontend_attributes", "jaxkernels_fallback"


def is_fallback(op: Any) -> bool:
    """Whether it is a `case` between a kernel's results and the unfused copy of its region."""
    marked = op.name == "stablehlo.case" and _FRONTEND in op.attributes
    return marked and _FALLBACK in op.attributes[_FRONTEND]


def tensor_type(value: Value) -> Any:
    if value.type is None:
        return ir.RankedTensorType.get(value.shape, mlir.dtype_to_ir_type(value.dtype))
    return value.type


def _like(op: Any, results: list[Any], operands: list[Any]) -> Any:
    attributes = entries(op.attributes)
    return ir.Operation.create(
        op.name, results, operands, attributes, regions=len(op.regions), loc=op.location
    ).operation


def _write_node(node: Node, values: dict[Value, Any]) -> None:
    operands = [values[operand] for operand in node.operands]
    types = [tensor_type(result) for result in node.results]
    if node.op == EMITTED:
        with node.origin[0].location:
            values.update(zip(node.results, node["emit"](operands), strict=True))
        return
    if scan := node.attributes.get(scans.ORIGINAL):
        with node.origin[0].location:
            start = stablehlo.broadcast_in_dim(tensor_type(scan.operands[1]), operands[1], [])
        own = dict(zip(scan.operands, (operands[0], start), strict=True))
        _write_node(scan, own)
        values[node.result] = own[scan.result]
        return
    if node.attributes.get("fallback"):  # A branch that was in no module.
        mark = {_FRONTEND: mlir.ir_attribute({_FALLBACK: "true"})}
        op = ir.Operation.create(
            "stablehlo.case", types, operands, mark, regions=2, loc=node.origin[0].location
        ).operation
    elif node.op == "constant":  # A complex one's attribute must not be touched.
        op = node.origin[0].clone().operation
    else:
        op = _like(node.origin[0], types, operands)
    for block, region in zip(node.blocks, op.regions, strict=True):
        _write_block(block, region, values, op.location)
    values.update(zip(node.results, op.results, strict=True))


def _write_block(block: Block, region: Any, values: dict[Value, Any], location: Any) -> None:
    types = [tensor_type(parameter) for parameter in block.parameters]
    written = ir.Block.create_at_start(region, types, [location] * len(types))
    values.update(zip(block.parameters, written.arguments, strict=True))
    with ir.InsertionPoint(written):
        for node in block.nodes:
            _write_node(node, values)
        name = "stablehlo.return" if block.terminator is None else block.terminator.name
        ir.Operation.create(name, [], [values[value] for value in block.operands], loc=location)


def replace_main(module: Any, main: Any, body: Block) -> None:
    """If this raises, the module is unchanged."""
    with ir.InsertionPoint(main):
        written = _like(main.operation, [], [])
    try:
        _write_block(body, written.regions[0], {}, main.location)
        written.verify()
    except BaseException:
        written.erase()
        raise
    main.operation.erase()
    passmanager.PassManager.parse("builtin.module(symbol-dce)").run(module.operation)
