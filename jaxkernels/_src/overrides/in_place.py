"""Letting a Host target overwrite an operand that nothing else needs, as stock JAX's LAPACK does.

XLA would copy any other operand first, so this cannot be decided without the whole module.
"""

import collections
from typing import Any

from jax.interpreters.mlir import ir
from jaxlib.mlir.dialects import stablehlo

# Each reads the whole of a member's first operand before it writes that member's first result.
_TARGETS = frozenset({"jaxkernels_getrf"})


def mark(module: Any) -> None:
    """For a module that this process will compile for the CPU."""
    calls, callers = [], collections.defaultdict(list)

    def visit(op: Any) -> Any:
        if op.name == "func.call":
            callers[op.attributes["callee"].value].append(op)
        elif op.name == "stablehlo.custom_call":
            calls.append(op)
        return ir.WalkResult.ADVANCE

    def is_spare(value: Any) -> bool:
        """Whether it is a temporary array with one use."""
        if len(list(value.uses)) > 1:
            return False
        if isinstance(value.owner, ir.Block):
            holder: Any = value.owner.owner.operation
            is_function = holder.name == "func.func"
            sites = callers[holder.attributes["sym_name"].value] if is_function else []
            position = ir.BlockArgument(value).arg_number
            return bool(sites) and all(is_spare(site.operands[position]) for site in sites)
        source = value.owner.operation
        if source.name in ("stablehlo.reshape", "sdy.sharding_constraint"):
            return is_spare(source.operands[0])
        return source.name != "stablehlo.constant"

    with module.context:
        module.operation.walk(visit)
        for op in calls:
            if op.attributes["call_target_name"].value in _TARGETS and is_spare(op.operands[0]):
                alias = stablehlo.OutputOperandAlias.get([0], 0, [])
                op.attributes["output_operand_aliases"] = ir.ArrayAttr.get([alias])
