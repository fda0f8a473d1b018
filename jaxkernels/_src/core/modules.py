"""Small tools for MLIR modules. All but `context` need one to be active."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import mlir
from jax.interpreters.mlir import ir
from jaxlib.mlir import passmanager
from jaxlib.mlir.dialects import stablehlo

_DTYPES = (
    *("bool", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (4, 8, 16, 32, 64)),
    *("float8_e4m3fn", "float8_e5m2"),
)


@contextlib.contextmanager
def context() -> Iterator[None]:
    with mlir.make_ir_context(), ir.Location.unknown():
        yield


@contextlib.contextmanager
def failing_as(problem: str) -> Iterator[None]:
    """Turns what MLIR and XLA raise into a ValueError."""
    try:
        yield
    except (ir.MLIRError, RuntimeError, UnicodeDecodeError) as error:
        raise ValueError(f"{problem}: {str(error)[:2000]}") from error


def operations(module: Any, *names: str) -> list[Any]:
    """Those with one of the names, or all. Each comes before the operation that holds it."""
    found = []

    def visit(op: Any) -> Any:
        if not names or op.name in names:
            found.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return found


def custom_calls(module: Any) -> list[tuple[str, Any]]:
    """Each with the name of its target."""
    calls = operations(module, "stablehlo.custom_call")
    return [(op.attributes["call_target_name"].value, op) for op in calls]


def attribute(op: Any, name: str) -> Any:
    """Or None. Listing attributes is no way to find one: a damaged name aborts the process."""
    try:
        return op.attributes[name]
    except KeyError:
        return None


def main_function(module: Any) -> Any:
    symbols: Any = ir.SymbolTable(module.operation)
    if "main" not in symbols or symbols["main"].operation.name != "func.func":
        raise ValueError("the module has no function named main")
    if symbols["main"].is_external:
        raise ValueError("the module's main has no body")
    return symbols["main"]


def replace(op: Any, values: Sequence[Any]) -> None:
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    op.erase()


def run_passes(module: Any, passes: str) -> None:
    passmanager.PassManager.parse(f"builtin.module({passes})").run(module.operation)


def constant(value: Any) -> np.ndarray | None:
    """The contents of a value, if it is a constant of real numbers."""
    if not isinstance(value, ir.OpResult):
        return None
    op, spec = value.owner.operation, array_spec(value.type)
    if op.name == "stablehlo.constant" and spec.dtype.kind in "iuf":
        elements: Any = ir.DenseElementsAttr(op.attributes["value"])
        if elements.is_splat:
            return np.full(spec.shape, elements.get_splat_value().value, spec.dtype)
        return np.array(elements, spec.dtype).reshape(spec.shape)
    if op.name == "stablehlo.convert" and (source := constant(op.operands[0])) is not None:
        return source.astype(spec.dtype)
    return None


def array_spec(tensor: Any) -> jax.ShapeDtypeStruct:
    if isinstance(tensor, ir.RankedTensorType) and tensor.has_static_shape:
        for dtype in map(jnp.dtype, _DTYPES):
            if mlir.dtype_to_ir_type(dtype) == tensor.element_type:
                return jax.ShapeDtypeStruct(tuple(tensor.shape), dtype)
    raise ValueError(f"{tensor} is not the type of an array of fixed shape")


def leaf_types(types: Sequence[Any]) -> list[Any]:
    """With every tuple replaced by its elements."""
    return [
        leaf
        for kind in types
        for leaf in (leaf_types(elements(kind)) if isinstance(kind, ir.TupleType) else [kind])
    ]


def elements(tuple_type: Any) -> list[Any]:
    return [tuple_type.get_type(i) for i in range(tuple_type.num_types)]


def pack(types: Sequence[Any], leaves: Iterator[Any]) -> list[Any]:
    """Values of `types`, which may be tuples, made of the next leaves."""
    return [
        stablehlo.tuple(pack(elements(kind), leaves))
        if isinstance(kind, ir.TupleType)
        else next(leaves)
        for kind in types
    ]


def unpack(values: Sequence[Any]) -> list[Any]:
    """The inverse of `pack`."""
    leaves = []
    for value in values:
        if isinstance(value.type, ir.TupleType):
            count = value.type.num_types
            leaves += unpack([stablehlo.get_tuple_element(value, i) for i in range(count)])
        else:
            leaves.append(value)
    return leaves
