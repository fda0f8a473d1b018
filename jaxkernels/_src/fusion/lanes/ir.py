"""The nodes of the lane IR.

A Scalar is *uniform*, the same in every lane, or *varying*. Scalars are pure and have no place in
the program until `schedule` gives them one. Statements are in order. Control flow is uniform.

On a GPU a lane may be a *team* of threads. They have their arrays in common, and all compute the
same Scalars, except for those that depend on their `rank`, which does not make a Scalar varying.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from jaxkernels._src.fusion.lanes.builder import Builder

BOOL, INT32, INT64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64)
UINT32, FLOAT32, FLOAT64 = np.dtype(np.uint32), np.dtype(np.float32), np.dtype(np.float64)

# By operation: the number of arguments, and the kinds of dtype that they may have.
ARITHMETIC = {
    "add": (2, "iuf"),  # Integers wrap.
    "sub": (2, "iuf"),
    "mul": (2, "iuf"),  # May be contracted with an addition, as XLA does.
    "rounded_mul": (2, "f"),  # Is never contracted.
    "fma": (3, "f"),  # Rounds once if the machine has the instruction, else twice.
    "div": (2, "iuf"),  # For integers, the caller rules out zero and overflow.
    "rem": (2, "iu"),  # Likewise.
    "pivot_div": (2, "f"),  # Only on a GPU: Quotient in csrc/algorithms/core/quick_math.h.
    "neg": (1, "iuf"),
    "abs": (1, "f"),
    "sqrt": (1, "f"),
    "floor": (1, "f"),  # These three only if the machine has rounding instructions.
    "ceil": (1, "f"),
    "rint": (1, "f"),
    "min": (2, "iu"),
    "max": (2, "iu"),
    "and": (2, "biu"),
    "or": (2, "biu"),
    "xor": (2, "biu"),
    "shl": (2, "iu"),  # By less than the width. Otherwise the result must be discarded by `select`.
    "shr": (2, "iu"),  # Likewise. Arithmetic if the type is signed.
    "popcount": (1, "iu"),
    "clz": (1, "iu"),
}
COMPARISONS = ("lt", "le", "eq", "ne")  # Only `ne` holds for NaN.
# The others are `const`, `select`, `convert` (from a float, only within the integer's range),
# `bitcast`, `any` (over the lanes), `member` (its number in the batch), `load`, `call`, `call_if`,
# `library` (C's function of that name), and `bound`, which a Loop, a Branch, a Vote or a Procedure
# defines.
# Only a kernel with no batch, on a machine with vectors, has two more: `pack` gives each of its
# uniform arguments a lane, and `lane` takes out the one that its detail names.
# Only a team has `rank`, and `of_rank`: its first argument in the thread that its second names.


@dataclasses.dataclass(frozen=True)
class Machine:
    """What the passes need to know of the processor."""

    vector_bytes: int  # 0 for one lane.
    registers: int
    has_fma: bool
    has_rounding: bool
    has_library: bool = False  # Whether generated code may call C's mathematical functions.
    is_gpu: bool = False  # It waits for each load and each division, unless it is told more.
    can_lodge: bool = True  # See `Array.lodging`.


class Scalar:
    """One number for each lane. Python's operators build new ones; `==` is identity."""

    __slots__ = ("args", "builder", "depth", "detail", "dtype", "op", "varying")
    __array_ufunc__ = None  # So that a NumPy number on the left defers to us.

    def __init__(
        self,
        builder: Builder,
        op: str,
        dtype: np.dtype,
        args: tuple[Scalar, ...],
        detail: Any,
        varying: bool,
        depth: int,
    ) -> None:
        self.builder, self.op, self.dtype, self.args = builder, op, dtype, args
        self.detail = detail  # Such as a constant's value, or a load's (array, offset).
        self.varying = varying
        self.depth = depth  # Of the outermost block in which it can be computed.

    def __bool__(self) -> bool:
        raise TypeError("a Scalar has no value while compiling")

    def like(self, number: Operand) -> Scalar:
        """A Python number as a constant of this type."""
        return number if isinstance(number, Scalar) else self.builder.const(number, self.dtype)

    def apply(self, op: str, *others: Operand) -> Scalar:
        return self.builder.apply(op, self, *map(self.like, others))

    def __add__(self, other: Operand) -> Scalar:
        return self.builder.apply("add", self, self.like(other))

    def __sub__(self, other: Operand) -> Scalar:
        return self.builder.apply("sub", self, self.like(other))

    def __rsub__(self, other: Operand) -> Scalar:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Scalar:
        return self.builder.apply("mul", self, self.like(other))

    def __truediv__(self, other: Operand) -> Scalar:
        return self.apply("div", other)

    def __rtruediv__(self, other: Operand) -> Scalar:
        return self.like(other) / self

    def __and__(self, other: Operand) -> Scalar:
        return self.apply("and", other)

    def __or__(self, other: Operand) -> Scalar:
        return self.apply("or", other)

    def __xor__(self, other: Operand) -> Scalar:
        return self.apply("xor", other)

    __radd__, __rmul__, __rand__, __ror__ = __add__, __mul__, __and__, __or__

    def __lshift__(self, other: Operand) -> Scalar:
        return self.apply("shl", other)

    def __rshift__(self, other: Operand) -> Scalar:
        return self.apply("shr", other)

    def __neg__(self) -> Scalar:
        return self.apply("neg")

    def __abs__(self) -> Scalar:
        return self.apply("abs")

    def __invert__(self) -> Scalar:
        return self ^ -1

    def __lt__(self, other: Operand) -> Scalar:
        return self.apply("lt", other)

    def __le__(self, other: Operand) -> Scalar:
        return self.apply("le", other)

    def __gt__(self, other: Operand) -> Scalar:
        return self.like(other) < self

    def __ge__(self, other: Operand) -> Scalar:
        return self.like(other) <= self

    def eq(self, other: Operand) -> Scalar:
        return self.apply("eq", other)

    def ne(self, other: Operand) -> Scalar:
        return self.apply("ne", other)

    def select(self, yes: Operand, no: Operand) -> Scalar:
        """One of the two must be a Scalar."""
        model = yes if isinstance(yes, Scalar) else no
        assert isinstance(model, Scalar)
        return self.builder.select(self, model.like(yes), model.like(no))

    def convert(self, dtype: Any) -> Scalar:
        return self.builder.cast("convert", self, np.dtype(dtype))

    def bitcast(self, dtype: Any) -> Scalar:
        return self.builder.cast("bitcast", self, np.dtype(dtype))


Operand = Scalar | int | float


@dataclasses.dataclass(eq=False)
class Array:
    """Memory. Entry i of a varying array holds its lanes side by side; a bool takes a byte."""

    dtype: np.dtype
    size: int
    varying: bool
    buffer: int | None = None  # It is this one of the call's operands and results.
    data: np.ndarray | None = None  # It is a constant.
    # A loop both reads and writes it, so loads stay where they are written.
    carried: bool = False
    # A group may keep it in this result's buffer, where its members will be written in the end.
    lodging: int | None = None

    @property
    def is_local(self) -> bool:
        return self.buffer is None and self.data is None


@dataclasses.dataclass(frozen=True)
class Port:
    """Where the members lie in one of the call's buffers. All counts are in real numbers."""

    buffer: int  # Operands, then results.
    batch_strides: tuple[int, ...]  # For each axis of the batch; 0 if the buffer lacks it.
    runs: tuple[tuple[int, int], ...]  # A member's extents and strides, the last one fastest.


class Statement:
    def operands(self) -> list[Scalar]:
        """What it needs before it starts."""
        return []

    def blocks(self) -> list[Block]:
        return []

    def reads(self) -> list[Array]:
        return []

    def writes(self) -> list[Array]:
        return []


@dataclasses.dataclass(eq=False)
class Block:
    items: list[Statement | Scalar] = dataclasses.field(default_factory=list)
    yields: list[Scalar] = dataclasses.field(default_factory=list)

    def walk(self) -> Iterator[Statement | Scalar]:
        for item in self.items:
            yield item
            if isinstance(item, Statement):
                for block in item.blocks():
                    yield from block.walk()


@dataclasses.dataclass(eq=False)
class Declare(Statement):
    """A local array's life starts here, with undefined contents."""

    array: Array


@dataclasses.dataclass(eq=False)
class Store(Statement):
    array: Array
    index: Scalar
    offset: int
    value: Scalar
    mask: Scalar | None = None

    def operands(self) -> list[Scalar]:
        return [self.index, self.value, *([] if self.mask is None else [self.mask])]

    def writes(self) -> list[Array]:
        return [self.array]


@dataclasses.dataclass(eq=False)
class Prefetch(Statement):
    """These entries will soon be read."""

    array: Array
    index: Scalar  # Uniform.
    count: int

    def operands(self) -> list[Scalar]:
        return [self.index]


@dataclasses.dataclass(eq=False)
class Settle(Statement):
    """Those of these loads that matter must be done by now. Scheduling removes it."""

    loads: list[Scalar]


@dataclasses.dataclass(eq=False)
class Abreast(Statement):
    """These are best computed here, with their instructions alternating. Scheduling removes it."""

    chains: list[list[Scalar]]


@dataclasses.dataclass(eq=False)
class Loop(Statement):
    """Runs `head`, which yields whether to go on, then `body`, which yields the next `carried`.

    `results` are the carried values when it stops. The body may use what the head computes.
    """

    initial: list[Scalar]
    carried: list[Scalar]
    results: list[Scalar]
    head: Block
    body: Block
    # A team's threads take other entries in each trip, and none reads what another writes.
    shared: bool = False

    def operands(self) -> list[Scalar]:
        return self.initial

    def blocks(self) -> list[Block]:
        return [self.head, self.body]


@dataclasses.dataclass(eq=False)
class Branch(Statement):
    condition: Scalar
    results: list[Scalar]
    taken: Block
    otherwise: Block

    def operands(self) -> list[Scalar]:
        return [self.condition]

    def blocks(self) -> list[Block]:
        return [self.taken, self.otherwise]


@dataclasses.dataclass(eq=False)
class Vote(Statement):
    """Whether the uniform `flag` holds in any group of the batch. Every group must reach it."""

    flag: Scalar
    result: Scalar

    def operands(self) -> list[Scalar]:
        return [self.flag]


@dataclasses.dataclass(eq=False)
class GiveUp(Statement):
    """Ends the call, whose results are then undefined, and tells XLA to run the program itself."""


@dataclasses.dataclass(eq=False)
class Transfer(Statement):
    """Moves members between a buffer and a varying array.

    The direction is `read`, `write`, or `sum`, which adds all members into a row of partial sums.
    """

    direction: str
    array: Array
    port: Port

    def reads(self) -> list[Array]:
        return [] if self.direction == "read" else [self.array]

    def writes(self) -> list[Array]:
        return [self.array] if self.direction == "read" else []


@dataclasses.dataclass(frozen=True)
class Argument:
    """An operand or result of a Routine, row-major. A complex entry is two of the array's."""

    array: Array
    dtype: np.dtype
    shape: tuple[int, ...]

    @property
    def ndim(self) -> int:
        return len(self.shape)


@dataclasses.dataclass(eq=False)
class Routine(Statement):
    """One of the library's targets, for each lane. Its arrays are local, and all vary or none."""

    target: str
    attributes: Mapping[str, bool | int | float]
    inputs: list[Argument]
    outputs: list[Argument]

    def reads(self) -> list[Array]:
        return [argument.array for argument in self.inputs]

    def writes(self) -> list[Array]:
        return [argument.array for argument in self.outputs]


@dataclasses.dataclass(eq=False)
class Procedure:
    """A kernel, or a pure function of scalars whose body yields its one result."""

    name: str
    parameters: list[Scalar]
    body: Block
