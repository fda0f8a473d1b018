"""Operations' attributes as Python values."""

import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jax.interpreters.mlir import ir
from jaxlib.mlir.dialects import stablehlo

DTYPES = {
    "i1": np.dtype(bool),
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (32, 64)},
    **{f"complex<f{bits}>": np.dtype(f"complex{2 * bits}") for bits in (32, 64)},
}


class Literal:
    """A constant's value. A large one is not read unless it is needed."""

    def __init__(self, read: Callable[[], np.ndarray], is_splat: bool) -> None:
        self._read, self._is_splat = read, is_splat

    @functools.cached_property
    def array(self) -> np.ndarray:
        """Of rank 0 if all its entries are equal."""
        return self._read()

    @property
    def splat(self) -> Any:
        return self.array.item() if self._is_splat else None


def filled(number: Any, dtype: np.dtype) -> Literal:
    return Literal(lambda: np.array(number, dtype), True)


def _dense(attribute: Any) -> Literal:
    element = attribute.type.element_type
    dtype = DTYPES.get(str(element))

    def read() -> np.ndarray:
        if not attribute.is_splat:
            return np.array(attribute).astype(dtype, copy=False)
        scalar = ir.RankedTensorType.get((), element)
        return np.array(ir.DenseElementsAttr.get_splat(scalar, attribute.get_splat_value()), dtype)

    return Literal(read, attribute.is_splat and dtype is not None)


def complex_literal(op: Any, shape: tuple[int, ...], dtype: np.dtype) -> Literal:
    """It is read from the text, which is exact. Some jaxlibs abort if the attribute is touched."""

    def read() -> np.ndarray:
        text, part = op.get_asm(use_local_scope=True).partition("dense<")[2], np.finfo(dtype).dtype
        if raw := re.match(r'"0x(\w*)"', text):
            return np.frombuffer(bytes.fromhex(raw[1]), dtype).reshape(shape)
        words = (word for pair in re.findall(r"\(([^,]+),([^)]+)\)", text) for word in pair)
        bits = f"u{part.itemsize}"
        parts = [np.array(int(x, 16), bits).view(part) if "x" in x else float(x) for x in words]
        return np.array(parts, part).view(dtype).reshape(shape if len(parts) != 2 else ())

    return Literal(read, not shape)


class Contraction(NamedTuple):
    lhs_batching_dimensions: tuple[int, ...]
    rhs_batching_dimensions: tuple[int, ...]
    lhs_contracting_dimensions: tuple[int, ...]
    rhs_contracting_dimensions: tuple[int, ...]


class Indexing(NamedTuple):
    """A gather's or a scatter's dimensions. The *windows* are its result or its updates."""

    window_dims: tuple[int, ...]
    collapsed_dims: tuple[int, ...]
    operand_batch_dims: tuple[int, ...]
    index_batch_dims: tuple[int, ...]
    indexed_dims: tuple[int, ...]
    index_vector_dim: int

    def sliced_dims(self, operand_rank: int) -> list[int]:
        """The operand's dimensions that `window_dims` stand for."""
        absent = self.collapsed_dims + self.operand_batch_dims
        return [dim for dim in range(operand_rank) if dim not in absent]

    def position_dims(self, windows_rank: int, index_rank: int) -> list[tuple[int, int]]:
        """Pairs of a dimension of the windows and one of the indices."""
        outer = [dim for dim in range(windows_rank) if dim not in self.window_dims]
        inner = [dim for dim in range(index_rank) if dim != self.index_vector_dim]
        return list(zip(outer, inner, strict=True))


_RECORDS = {
    "#stablehlo.dot<": (Contraction, stablehlo.DotDimensionNumbers, Contraction._fields),
    "#stablehlo.gather<": (
        Indexing,
        stablehlo.GatherDimensionNumbers,
        [
            "offset_dims",
            "collapsed_slice_dims",
            "operand_batching_dims",
            "start_indices_batching_dims",
            "start_index_map",
            "index_vector_dim",
        ],
    ),
    "#stablehlo.scatter<": (
        Indexing,
        stablehlo.ScatterDimensionNumbers,
        [
            "update_window_dims",
            "inserted_window_dims",
            "input_batching_dims",
            "scatter_indices_batching_dims",
            "scattered_dims_to_operand_dims",
            "index_vector_dim",
        ],
    ),
}


def entries(named: Any) -> dict[str, Any]:
    """Of a dictionary attribute, or of an operation's attributes."""
    return {each.name: each.attr for each in map(named.__getitem__, range(len(named)))}


def convert(attribute: Any) -> Any:
    """As a hashable Python value. What kernels have no use for stays as it is."""
    if isinstance(attribute, ir.DenseI64ArrayAttr):
        return tuple(attribute)
    if isinstance(attribute, ir.BoolAttr | ir.IntegerAttr | ir.FloatAttr | ir.FlatSymbolRefAttr):
        return attribute.value
    if isinstance(attribute, ir.StringAttr):
        return attribute.value_bytes.decode(errors="replace")
    if isinstance(attribute, ir.DenseElementsAttr):
        return _dense(attribute)
    if isinstance(attribute, ir.DictAttr) and "complex<" not in str(attribute):
        return tuple((name, convert(each)) for name, each in entries(attribute).items())
    if isinstance(attribute, ir.ArrayAttr | ir.DictAttr | ir.DenseResourceElementsAttr):
        return attribute
    text = str(attribute)
    if choice := re.fullmatch(r"#stablehlo<\w+ (\w+)>", text):
        return choice[1]
    for prefix, (record, view, fields) in _RECORDS.items():
        if text.startswith(prefix):
            values = [getattr(view(attribute), field) for field in fields]
            return record(*(x if isinstance(x, int) else tuple(x) for x in values))
    return attribute
