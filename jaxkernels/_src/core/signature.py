"""The core signature of a target. docs/targets.md gives the grammar.

Names and types are optional, so NumPy's generalised-ufunc signatures are a special case.
"""

import dataclasses
import re
from typing import Any

import jax.numpy as jnp
import numpy as np

_DIMENSION = r"\s*(?:[A-Za-z_]\w*|\d+)\s*"
_FIELD = re.compile(
    r"\s*(shared\s+)?(?:([A-Za-z_]\w*)\s*:\s*)?(\w*)"
    rf"\(({_DIMENSION}(?:,{_DIMENSION})*|\s*)\)\s*(?:,(?!\s*$)|$)",
    re.ASCII,
)
_RELATIVE_TYPES = ("", "real", "complex", "any")
_ATTRIBUTE_TYPES: dict[str, type[np.generic]] = {
    "bool": np.bool_,
    "int32": np.int32,
    "int64": np.int64,
    "uint32": np.uint32,
    "uint64": np.uint64,
    "float32": np.float32,
    "float64": np.float64,
    "string": np.str_,
}


@dataclasses.dataclass(frozen=True)
class Field:
    """An operand or a result."""

    name: str  # Such as "operand 0", if the signature gives none.
    typing: str
    core: tuple[str, ...]  # Names, or the digits of fixed sizes.
    shared: bool

    @property
    def is_named(self) -> bool:
        return self.name.isidentifier()

    def dtype(self, call_dtype: np.dtype) -> np.dtype:
        """Not for a field of type `any`, which is the caller's choice."""
        if self.typing == "real":
            return jnp.finfo(call_dtype).dtype
        if self.typing == "complex":
            return np.promote_types(call_dtype, np.complex64)
        return np.dtype(self.typing or call_dtype)

    def batch_shape(self, array: Any) -> tuple[Any, ...]:
        return array.shape[: array.ndim - len(self.core)]

    def core_shape(self, array: Any) -> tuple[Any, ...]:
        return array.shape[array.ndim - len(self.core) :]


@dataclasses.dataclass(frozen=True)
class Signature:
    operands: tuple[Field, ...]
    results: tuple[Field, ...]
    attributes: dict[str, type[np.generic]]

    @classmethod
    def parse(cls, text: str, attributes: str) -> "Signature":
        try:
            if text.count("->") != 1:
                raise ValueError("it needs one '->', as in '(n,n),(n)->(n)'")
            operands, results = map(_parse_fields, text.split("->"), ("operand", "result"))
            if any(field.shared for field in results):
                raise ValueError("a result cannot be shared")
            if any(field.typing == "any" and not field.is_named for field in results):
                raise ValueError("a result of type 'any' needs a name")
        except ValueError as error:
            raise ValueError(f"malformed signature {text!r}: {error}") from None
        return cls(operands, results, parse_attributes(attributes))

    @property
    def fixed_sizes(self) -> dict[str, int]:
        fields = (*self.operands, *self.results)
        return {dim: int(dim) for field in fields for dim in field.core if dim.isdigit()}

    def agrees_with(self, other: "Signature") -> bool:
        """Whether the two describe the same buffers, whatever they call fields and dimensions."""
        return self._anonymous() == other._anonymous()

    def _anonymous(self) -> list[Any]:
        numbers: dict[str, int] = {}

        def describe(field: Field) -> Any:
            core = [d if d.isdigit() else numbers.setdefault(d, len(numbers)) for d in field.core]
            return field.typing, field.shared, core

        return [list(map(describe, fields)) for fields in (self.operands, self.results)]


def parse_attributes(text: str) -> dict[str, type[np.generic]]:
    types = {}
    for pair in filter(str.strip, text.split(",")):
        name, _, kind = map(str.strip, pair.partition(":"))
        if not name.isidentifier() or kind not in _ATTRIBUTE_TYPES:
            raise ValueError(
                f"malformed attribute {pair.strip()!r}: it must be name:type, with one of the "
                f"types {', '.join(_ATTRIBUTE_TYPES)}"
            )
        types[name] = _ATTRIBUTE_TYPES[kind]
    return types


def is_dtype_name(name: str) -> bool:
    try:
        return np.dtype(name).name == name
    except TypeError:
        return False


def _parse_fields(text: str, kind: str) -> tuple[Field, ...]:
    if not text.strip():
        raise ValueError(f"it needs at least one {kind}")
    if _FIELD.sub("", text):
        raise ValueError(
            f"{text.strip()!r} is not a list of fields such as '(m,n)' or 'x:int32(n)'"
        )
    fields = tuple(
        Field(name or f"{kind} {i}", typing, tuple(re.findall(r"\w+", core)), bool(shared))
        for i, (shared, name, typing, core) in enumerate(_FIELD.findall(text))
    )
    for field in fields:
        if field.typing not in _RELATIVE_TYPES and not is_dtype_name(field.typing):
            raise ValueError(f"{field.name} has the unknown type {field.typing!r}")
    if len({field.name for field in fields}) < len(fields):
        raise ValueError(f"two {kind}s have the same name")
    return fields
