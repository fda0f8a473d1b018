"""From MLIR to the graph."""

import functools
import re
from typing import Any

import numpy as np
from jax.interpreters.mlir import ir

from jaxkernels._src.core import whole_functions
from jaxkernels._src.fusion.graph import scans
from jaxkernels._src.fusion.graph.attributes import DTYPES, complex_literal, convert, entries
from jaxkernels._src.fusion.graph.nodes import OPAQUE, Block, Node, Value, splice

# Custom calls that are elementwise operations, and go by the names of their targets.
_ELEMENTWISE_TARGETS = ("cpu_lgamma_ffi", "cpu_digamma_ffi")
_WHOLE = re.compile(rf"{whole_functions.PREFIX}({'|'.join(whole_functions.NAMES)})(_\d+)?")


def _name(op: Any) -> str:
    name = op.name.removeprefix("stablehlo.").removeprefix("chlo.")
    if name == "func.call" and (whole := _WHOLE.fullmatch(op.attributes["callee"].value)):
        return whole[1]
    target = op.attributes["call_target_name"].value if name == "custom_call" else None
    return target if target in _ELEMENTWISE_TARGETS else name


class _Reader:
    def __init__(self, module: Any) -> None:
        self.functions = {
            op.attributes["sym_name"].value: op
            for op in module.body.operations
            if op.operation.name == "func.func"
        }
        self._attribute = functools.cache(convert)
        self._layout = functools.cache(self._read_type)
        self.body = functools.cache(self._read_function)

    @staticmethod
    def _read_type(kind: Any) -> tuple[tuple[int, ...], np.dtype]:
        if not isinstance(kind, ir.RankedTensorType) or not kind.has_static_shape:
            return (), OPAQUE
        return tuple(kind.shape), DTYPES.get(str(kind.element_type), OPAQUE)

    def _read_function(self, name: str) -> Block:
        return self._block(self.functions[name].regions[0].blocks[0], {})

    def _define(self, given: Any, values: dict[Any, Value]) -> list[Value]:
        defined = []
        for each in given:
            kind = each.type
            values[each] = Value(*self._layout(kind), kind)
            defined.append(values[each])
        return defined

    def _block(self, block: Any, values: dict[Any, Value]) -> Block:
        parameters, nodes = self._define(block.arguments, values), []
        *body, terminator = (view.operation for view in block.operations)
        for op in body:
            name, results = _name(op), self._define(op.results, values)
            if name == "constant" and results[0].dtype.kind == "c":
                attributes = {"value": complex_literal(op, results[0].shape, results[0].dtype)}
            else:
                attributes = {k: self._attribute(x) for k, x in entries(op.attributes).items()}
            operands = [values[operand] for operand in op.operands]
            blocks = [self._block(region.blocks[0], values) for region in op.regions]
            nodes.append(Node(name, operands, results, attributes, blocks, (op,)))
        return Block(parameters, nodes, [values[x] for x in terminator.operands], terminator)

    def inline(self, node: Node, operands: list[Value], into: list[Node]) -> list[Value] | None:
        if node.op == "scan" and (window := scans.as_window(node)):
            into += [node, window]
            return [window.result, *node.results[1:]]
        if node.op == "composite" and "mhlo.frontend_attributes" not in node.attributes:
            callee = node["decomposition"]
        elif node.op == "func.call" and len(node.attributes) == 1:  # Others say where to run.
            callee = node["callee"]
        else:
            return None
        return splice(self.body(callee), operands, into, self.inline, node.origin)


def read(module: Any) -> tuple[Any, Block]:
    """The module's main function, and its body with all plain calls inlined."""
    reader = _Reader(module)
    body = reader.body("main")
    main = Block(body.parameters, [], [], body.terminator)
    main.operands = splice(body, main.parameters, main.nodes, reader.inline)
    return reader.functions["main"], main
