"""Renders calls of the library's targets, which csrc/cuda/fused/device has in three forms."""

import functools
import math
import string
from collections.abc import Callable, Iterator

import numpy as np

from jaxkernels._src.fusion.cuda import expressions, targets
from jaxkernels._src.fusion.cuda.rolled_operations import OPERATIONS
from jaxkernels._src.fusion.lanes import ir


class Use:
    """One call in a kernel."""

    def __init__(self, routine: ir.Routine, width: int, team: int) -> None:
        self._width, self._team = width, team
        self._routine, self._signature = routine, targets.signature(routine.target)
        arguments = (*routine.inputs, *routine.outputs)
        self._pairs = list(zip(targets.fields(routine.target), arguments, strict=True))
        self._sizes = targets.sizes_of(routine.target, arguments) or {}
        self._name = targets.short_name(routine.target)
        call = self._name, self._sizes, arguments[0].dtype, team
        self.unrolled = targets.unrolls(*call)
        self._in_registers = self.unrolled or targets.deals_rows(*call)
        # The axes along which one member has several matrices.
        self._stacks = [field.batch_shape(x) for field, x in self._pairs]

    @property
    def headers(self) -> list[str]:
        if self._in_registers:
            return [f"cuda/fused/device/{'routines' if self.unrolled else 'tall'}.h"]
        return [
            f"algorithms/ops/{OPERATIONS[self._name].header}.h",
            "cuda/fused/device/operations.h",
        ]

    @property
    def computes_indices(self) -> bool:
        return self.is_long or math.prod(self._stacks[-1]) > 1

    @property
    def is_long(self) -> bool:
        """Whether its arrays are in memory, so that a kernel need not inline it."""
        return not self.unrolled or (self._name in OPERATIONS and targets.is_large(self._sizes))

    @property
    def scratch_bytes(self) -> int:
        arguments = [argument for _, argument in self._pairs]
        return 0 if self._in_registers else targets.scratch_bytes(self._routine.target, arguments)

    def _flags(self) -> dict[str, str]:
        given = self._routine.attributes
        return {
            name: str(kind(given[name])).lower()
            for name, kind in self._signature.attributes.items()
        }

    def _shapes(self) -> str:
        """As csrc/algorithms/core/shapes.h has them."""
        extents = []
        for field, x in self._pairs:
            rows, columns = (1, 1, *field.core_shape(x))[-2:]
            extents.append(f"{{{rows}, {columns}, {_parts(x.dtype)}, {int(x.dtype.kind == 'i')}}}")
        operands = len(self._routine.inputs)
        lists = (
            [str(self._sizes.get(letter, -1)) for letter in string.ascii_lowercase],
            extents[:operands],
            extents[operands:],
            [f'{{"{flag}", {value}}}' for flag, value in self._flags().items()],
        )
        fields = [f"{{{', '.join(each)}}}" for each in lists] + [str(len(x)) for x in lists[1:]]
        return f"[] {{ return Shapes{{{', '.join(fields)}}}; }}"

    @functools.cached_property
    def opening(self) -> str:
        """The call, up to its arrays."""
        element = _element(self._routine.inputs[0].dtype)
        if self._in_registers:
            function = self._name.title().replace("_", "")
            settings = [element, *map(str, self._sizes.values()), *self._flags().values()]
            start = f"{function}<" if self.unrolled else f"Tall{function}<{self._width}, "
            return f"fused::{start}{', '.join(settings)}>("
        in_team = f"RunInTeam<{element}, {self._width}, {self.scratch_bytes}>"
        function = f"RunOnStack<{element}>" if self._team == 1 else in_team
        return f"{function}({OPERATIONS[self._name].maker}, {self._shapes()}, "

    def lines(self, opening: str, name_of: Callable[[ir.Array], str]) -> Iterator[str]:
        arrays = ["common"] * (self._team > 1 and not self._in_registers)
        for (_, argument), own in zip(self._pairs, self._stacks, strict=True):
            steps = (
                f" + m{axis} * {_parts(argument.dtype) * math.prod(argument.shape[axis + 1 :])}"
                for axis, extent in enumerate(own)
                if extent > 1
            )
            arrays.append(name_of(argument.array) + "".join(steps))
        for axis, extent in enumerate(self._stacks[-1]):
            if extent > 1:
                yield "#pragma unroll 1"
                yield f"for (int m{axis} = 0; m{axis} < {extent}; ++m{axis})"
        yield f"{opening}{', '.join(arrays)});"


def _parts(dtype: np.dtype) -> int:
    return 2 if dtype.kind == "c" else 1


def _element(dtype: np.dtype) -> str:
    if dtype.kind == "c":
        return f"Complex<{expressions.type_name(np.finfo(dtype).dtype)}>"
    return expressions.type_name(dtype)
