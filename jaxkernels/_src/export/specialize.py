"""Making a program static: fixed shapes, one platform, one device, and plain arrays throughout."""

import dataclasses
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.mlir import refine_polymorphic_shapes
from jax.interpreters import mlir
from jax.interpreters.mlir import ir
from jaxlib.mlir.dialects import func, stablehlo

from jaxkernels._src.core import modules, whole_functions
from jaxkernels._src.export.program import Program, stored_as

# They say where a value lives, and on one device return their operand.
_PLACEMENT_OPERATIONS = ("sdy.sharding_constraint", "sdy.reshard")
_PLACEMENT_TARGETS = ("Sharding", "annotate_device_placement", "xla.sdy.FuncResultSharding")
_PLACEMENT_ATTRIBUTES = (
    "sdy.sharding",
    "sdy.sharding_rule",
    "mhlo.sharding",
    "arg_attrs",
    "res_attrs",
)


def specialize(program: Program, shapes: Sequence[Any], platform: str, to_be_fused: bool) -> Any:
    """A module that takes every argument of the function, and nothing else. Consumes `program`."""
    program = dataclasses.replace(program, module=_bare(program.module))
    drop_placement(program.module)
    _add_entry(program, shapes, platform)
    for function in modules.operations(program.module, "func.func") if to_be_fused else ():
        if function.attributes["sym_name"].value.startswith(whole_functions.PREFIX):
            function.attributes["no_inline"] = ir.UnitAttr.get()
    with modules.failing_as("the module's shapes cannot be fixed"):
        program.module.operation.verify()
        # This also inlines every function and evaluates integer constants.
        refined = refine_polymorphic_shapes(mlir.module_to_bytecode(program.module))
        module = ir.Module.parse(refined)
    for function in modules.operations(module, "func.func"):
        if modules.attribute(function, "no_inline") is not None:
            del function.attributes["no_inline"]
    _take_constant_branches(module)
    modules.run_passes(module, "symbol-dce")
    return module


def _bare(module: Any) -> Any:
    """Without its attributes, which describe the devices and layouts of the old main function."""
    replicas = modules.attribute(module.operation, "mhlo.num_replicas")
    if isinstance(replicas, ir.IntegerAttr) and replicas.value != 1:
        raise ValueError("the module is for several replicas, and the runner has one device")
    bare = ir.Module.create()
    if (name := modules.attribute(module.operation, "sym_name")) is not None:
        bare.operation.attributes["sym_name"] = name
    for op in list(module.body.operations):
        bare.body.append(op)
    return bare


def drop_placement(module: Any) -> None:
    """Removes shardings, which the runner does not need and its plugins may not understand."""
    if modules.operations(module, "sdy.manual_computation"):
        raise ValueError("the runner has one device, and cannot run shard_map")
    for target, op in modules.custom_calls(module):
        hints = modules.attribute(op, "mhlo.frontend_attributes")
        if target in _PLACEMENT_TARGETS:
            modules.replace(op, list(op.operands))
        elif isinstance(hints, ir.DictAttr) and "num_batch_dims" in hints:
            del op.attributes["mhlo.frontend_attributes"]
    for op in modules.operations(module, *_PLACEMENT_OPERATIONS):
        modules.replace(op, list(op.operands))
    for op in modules.operations(module, "sdy.mesh"):
        op.erase()
    for op, name in itertools.product(modules.operations(module), _PLACEMENT_ATTRIBUTES):
        if name in op.attributes:
            del op.attributes[name]


def _add_entry(program: Program, shapes: Sequence[Any], platform: str) -> None:
    """Puts a new main function, of static arguments, in front of the module's own."""
    inner = modules.main_function(program.module)
    parameters = list(inner.type.inputs)
    index_type = parameters.pop(0) if len(program.platforms) > 1 and parameters else None
    if index_type is not None and platform not in program.platforms:
        raise ValueError(f"the module is for {', '.join(program.platforms)}, not {platform}")
    declared = modules.leaf_types(parameters)
    for kind in declared + modules.leaf_types(inner.type.results):
        if not isinstance(kind, ir.RankedTensorType):
            raise ValueError(f"the runner passes only arrays, and the module has a {kind}")
    for position, spec in sorted(program.unused.items()):
        extents = [n if isinstance(n, int) else _dynamic() for n in spec.shape]
        element = mlir.dtype_to_ir_type(spec.dtype)
        declared.insert(position, ir.RankedTensorType.get(extents, element))
    static = _static_types(declared, shapes)

    symbols = ir.SymbolTable(program.module.operation)
    name = "exported_main"
    while name in symbols:
        name += "_"
    inner.attributes["sym_name"] = ir.StringAttr.get(name)
    inner.attributes["sym_visibility"] = ir.StringAttr.get("private")
    with ir.InsertionPoint.at_block_begin(program.module.body):
        entry = func.FuncOp("main", (static, modules.leaf_types(inner.type.results)))
    with ir.InsertionPoint(entry.add_entry_block()):
        leaves = [
            value if value.type == kind else stablehlo.convert(kind, value)
            for position, (value, kind) in enumerate(zip(entry.arguments, declared, strict=True))
            if position not in program.unused
        ]
        operands = modules.pack(parameters, iter(leaves))
        if index_type is not None:
            index = np.array(
                program.platforms.index(platform), modules.array_spec(index_type).dtype
            )
            operands.insert(0, stablehlo.constant(ir.DenseElementsAttr.get(index)))
        call = func.CallOp(inner.type.results, name, operands)
        func.ReturnOp(modules.unpack(call.results))


def _dynamic() -> int:
    return ir.ShapedType.get_dynamic_size()


def _is_shape(x: Any) -> bool:
    return isinstance(x, tuple | list) and all(isinstance(n, int | np.integer) for n in x)


def _static_types(declared: Sequence[Any], shapes: Sequence[Any]) -> list[Any]:
    if not shapes:
        for position, kind in enumerate(declared):
            if not kind.has_static_shape:
                raise ValueError(f"argument {position} is {kind}: give each argument's shape")
        return list(declared)
    given = [leaf for shape in shapes for leaf in jax.tree.leaves(shape, is_leaf=_is_shape)]
    if len(given) != len(declared):
        raise ValueError(f"the module has {len(declared)} arguments, got {len(given)} shapes")
    return [_static_type(i, *pair) for i, pair in enumerate(zip(declared, given, strict=True))]


def _static_type(position: int, declared: Any, given: Any) -> Any:
    if hasattr(given, "dtype"):
        spec = stored_as(given)
        if mlir.dtype_to_ir_type(spec.dtype) != declared.element_type:
            raise ValueError(f"argument {position} is {declared}, got the dtype {given.dtype}")
        given = spec.shape
    if not _is_shape(given):
        raise TypeError(f"shape {position} must be a tuple of integers or an array, got {given!r}")
    shape = [operator.index(n) for n in given]
    fits = len(shape) == declared.rank and all(
        n >= 0 and extent in (n, _dynamic())
        for n, extent in zip(shape, declared.shape, strict=True)
    )
    if not fits:
        raise ValueError(f"argument {position} is {declared}, got the shape {tuple(shape)}")
    return ir.RankedTensorType.get(shape, declared.element_type)


def _take_constant_branches(module: Any) -> None:
    """The other branches may call another platform's targets."""
    # The choice among platforms is itself the result of a case, which comes earlier.
    while True:
        cases = modules.operations(module, "stablehlo.case")
        decided = [(op, i) for op in cases if (i := modules.constant(op.operands[0])) is not None]
        if not decided:
            return
        for op, index in decided:
            last = len(op.regions) - 1
            block = op.regions[int(index) if 0 <= index < last else last].blocks[0]
            *body, end = block.operations
            for inner in body:
                inner.move_before(op)
            modules.replace(op, list(end.operands))
