"""Operations' attributes as Python values."""

import functools
import re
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

    def __init__(self, attribute: Any) -> None:
        self._attribute = attribute
        self._dtype = DTYPES.get(str(attribute.type.element_type))

    @functools.cached_property
    def array(self) -> np.ndarray:
        """Of rank 0 if all its entries are equal."""
        attribute = self._attribute
        if attribute.is_splat:
            scalar = ir.RankedTensorType.get((), attribute.type.element_type)
            if self._dtype is not None and self._dtype.kind == "c":
                text = re.sub(r": tensor<.*", f": {scalar}", str(attribute))
                attribute = ir.DenseElementsAttr(ir.Attribute.parse(text))
            else:
                attribute = ir.DenseElementsAttr.get_splat(scalar, attribute.get_splat_value())
        if self._dtype is not None and self._dtype.kind == "c":
            return _complex_entries(attribute, self._dtype)
        return np.array(attribute).astype(self._dtype, copy=False)

    @property
    def splat(self) -> Any:
        return self.array.item() if self._attribute.is_splat and self._dtype is not None else None


class Filled:
    """A literal that the passes make."""

    def __init__(self, number: Any, dtype: Any) -> None:
        self.array = np.array(number, dtype)
        self.splat = self.array.item()


def _complex_entries(attribute: Any, dtype: np.dtype) -> np.ndarray:
    """MLIR has no buffer for these, so they are read from its text, which is exact."""
    text, part = str(attribute).rpartition(":")[0], np.finfo(dtype).dtype
    if raw := re.search(r'"0x(\w*)"', text):
        return np.frombuffer(bytes.fromhex(raw[1]), dtype).reshape(attribute.type.shape)
    parts = [
        np.array(int(word, 16), f"u{part.itemsize}").view(part) if "x" in word else part.type(word)
        for pair in re.findall(r"\(([^,]+),([^)]+)\)", text)
        for word in pair
    ]
    return np.array(parts, part).view(dtype).reshape(attribute.type.shape)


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
        return Literal(attribute)
    if isinstance(attribute, ir.DictAttr):
        return tuple((name, convert(each)) for name, each in entries(attribute).items())
    if isinstance(attribute, ir.ArrayAttr | ir.DenseResourceElementsAttr):
        return attribute
    text = str(attribute)
    if choice := re.fullmatch(r"#stablehlo<\w+ (\w+)>", text):
        return choice[1]
    for prefix, (record, view, fields) in _RECORDS.items():
        if text.startswith(prefix):
            values = [getattr(view(attribute), field) for field in fields]
            return record(*(x if isinstance(x, int) else tuple(x) for x in values))
    return attribute
