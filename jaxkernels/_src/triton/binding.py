"""Matching the arrays and values of one call to a kernel's parameters, and checking them."""

import dataclasses
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxkernels._src.core.signature import Signature
from jaxkernels._src.triton import ir
from jaxkernels._src.triton.sources import Source

OPTIONS = ("num_warps", "num_stages")
MOST_PROGRAMS = (2**31 - 1, 65535, 65535)  # CUDA's limits on a grid.

Meta = Mapping[str, Any]
Grid = int | Sequence[int] | Callable[[Meta], int | Sequence[int]]
Arguments = Meta | Callable[[Meta], Meta]


@dataclasses.dataclass(frozen=True)
class Binding:
    """A call for one member of the batch. Parameters are known by their position in the module."""

    module: ir.Module
    buffers: dict[int, int]  # For each pointer, its position among the operands, then results.
    scalars: dict[int, bytes]
    divisibilities: list[int]
    grid: tuple[int, int, int]
    options: dict[str, int]


@dataclasses.dataclass(frozen=True)
class Recipe:
    """What the user has said about calling a kernel."""

    source: Source
    signature: Signature
    grid: Grid
    arguments: Arguments
    options: Mapping[str, int]
    aliases: Mapping[int, int]

    def bind(
        self, dtypes: Sequence[np.dtype], sizes: Meta, settings: Meta, compute_capability: int
    ) -> Binding:
        """The dtypes are the operands', then the results'."""
        source = self.source
        meta = self._meta(sizes, settings)
        buffers = self._buffers(meta)
        values = {name: meta[name] for name in source.parameter_names if name not in buffers}
        arrays = {name: dtypes[position] for name, position in buffers.items()}
        module = source.module(arrays, values, compute_capability)

        pointers, scalars, divisibilities = {}, {}, []
        for i, parameter in enumerate(module.parameters):
            name, promised = parameter.name, module.divisibilities[i]
            if name in buffers:
                self._check_pointer(parameter, buffers[name], arrays[name])
                pointers[i], aligned = buffers[name], True
                promised = min(promised, ir.ALIGNMENT)
            else:
                scalars[i] = self._encode(parameter, values[name], promised)
                is_integer = parameter.dtype is not None and parameter.dtype.kind == "i"
                aligned = is_integer and values[name] % ir.ALIGNMENT == 0
            aligned = aligned and source.may_align(name)
            divisibilities.append(max(promised, ir.ALIGNMENT if aligned else 1))
        return Binding(
            module, pointers, scalars, divisibilities, self._grid(meta), self._options(meta)
        )

    def _meta(self, sizes: Meta, settings: Meta) -> dict[str, Any]:
        """The dimensions, options and parameters' values. Later sources override earlier ones."""
        known = {**self.source.defaults, **self.options, **sizes, **settings}
        given = self.arguments(known) if callable(self.arguments) else self.arguments
        if unknown := set(given) - {*self.source.parameter_names, *OPTIONS}:
            raise TypeError(f"{self.source.name} has no parameter {min(unknown)}")
        for field in (*self.signature.operands, *self.signature.results):
            if field.name in given or field.name in settings:
                raise TypeError(f"{self.source.name}: {field.name} is an array, and takes no value")
        meta = {**known, **given, **settings}
        if clashes := [name for name, size in sizes.items() if meta[name] != size]:
            raise ValueError(
                f"{self.source.name}: {clashes[0]} is a dimension of size {sizes[clashes[0]]}, "
                f"and cannot be {meta[clashes[0]]!r}"
            )
        return meta

    def _buffers(self, meta: Meta) -> dict[str, int]:
        """Named fields go to their namesakes; others, in order, to parameters without values."""
        source, operands = self.source, self.signature.operands
        updated = {len(operands) + result for result in self.aliases.values()}
        fields = list(enumerate((*operands, *self.signature.results)))
        buffers = {field.name: i for i, field in fields if field.is_named}
        unnamed = [i for i, field in fields if not field.is_named and i not in updated]
        free = [name for name in source.parameter_names if name not in {*buffers, *meta}]
        if missing := source.constexprs.intersection(free):
            raise TypeError(f"{source.name}: the constexpr {min(missing)} has no value")
        if len(free) != len(unnamed):
            raise TypeError(
                f"{source.name}: the signature has {len(unnamed)} unnamed arrays for the "
                f"{len(free)} parameters that have no value, {free}"
            )
        return buffers | dict(zip(free, unnamed, strict=True))

    def _check_pointer(self, parameter: ir.Parameter, position: int, dtype: np.dtype) -> None:
        field = (*self.signature.operands, *self.signature.results)[position]
        subject = f"{self.source.name}: {field.name}"
        declared = f"the parameter {parameter.name} is {parameter.type}"
        if not parameter.is_pointer:
            raise TypeError(f"{subject} is an array, but {declared}, not a pointer")
        only_reads = position < len(self.signature.operands) and ir.is_read_only(parameter)
        if parameter.address_space != ir.GLOBAL_MEMORY and not only_reads:
            raise TypeError(
                f"{subject} is in global memory, but {declared}, in address space "
                f"{parameter.address_space}"
            )
        signless = np.dtype(f"i{dtype.itemsize}") if dtype.kind == "u" else dtype
        if parameter.dtype is None or signless != parameter.dtype:
            raise TypeError(f"{subject} is {dtype}, which is not the pointee type: {declared}")

    def _encode(self, parameter: ir.Parameter, value: Any, promised: int) -> bytes:
        subject = f"{self.source.name}: the parameter {parameter.name} is {parameter.type}"
        dtype = parameter.dtype
        if parameter.is_pointer:
            raise TypeError(f"{subject}, so it needs an array of the signature; got {value!r}")
        if dtype is None:
            raise TypeError(f"{subject}, which is not supported")
        if dtype.kind == "i" and self.source.is_unsigned(parameter.name, value):
            dtype = np.dtype(f"u{dtype.itemsize}")
        if dtype.kind in "iu":
            limits = np.iinfo(dtype)
            fits = isinstance(value, numbers.Integral) and limits.min <= int(value) <= limits.max
            if fits and value % promised:
                raise ValueError(f"{subject}, declared divisible by {promised}; got {value}")
        else:
            fits = isinstance(value, bool | np.bool_ if dtype.kind == "b" else numbers.Real)
        if not fits:
            raise TypeError(f"{subject}, and cannot hold {value!r}")
        return np.asarray(value, dtype).tobytes()

    def _grid(self, meta: Meta) -> tuple[int, int, int]:
        given = self.grid(meta) if callable(self.grid) else self.grid
        sides = tuple(given) if isinstance(given, Sequence) else (given,)
        if not 1 <= len(sides) <= 3 or not all(
            isinstance(side, numbers.Integral) and 0 <= int(side) <= most
            for side, most in zip(sides, MOST_PROGRAMS, strict=False)
        ):
            raise ValueError(
                f"{self.source.name}: the grid must be one to three integers, from 0 up to "
                f"{MOST_PROGRAMS}; got {given!r}"
            )
        x, y, z = map(int, (*sides, 1, 1)[:3])
        return x, y, z

    def _options(self, meta: Meta) -> dict[str, int]:
        name, options = self.source.name, {key: meta[key] for key in OPTIONS if key in meta}
        warps, stages = options.get("num_warps", 4), options.get("num_stages", 0)
        if not isinstance(warps, numbers.Integral) or warps not in (1, 2, 4, 8, 16, 32):
            raise ValueError(f"{name}: num_warps must be a power of 2 up to 32, got {warps!r}")
        if not isinstance(stages, numbers.Integral) or int(stages) < 0:
            raise ValueError(f"{name}: num_stages must be a count, got {stages!r}")
        fixed = self.source.num_warps
        if fixed and options.get("num_warps", fixed) != fixed:
            raise ValueError(f"{name}: its TTGIR is laid out for {fixed} warps, not {warps}")
        return {key: int(value) for key, value in options.items()}
