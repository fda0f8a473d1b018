"""Renders blocks of the scheduled lane IR as CUDA C++. A warp is a group."""

import collections
import contextlib
import math
from collections.abc import Iterator, Sequence

from jaxkernels._src.fusion.cuda import expressions, routines
from jaxkernels._src.fusion.cuda.expressions import literal, signed, type_name
from jaxkernels._src.fusion.cuda.grid import Grid, Voting
from jaxkernels._src.fusion.cuda.storage import Storage
from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lanes.ir import Array, Block, Scalar
from jaxkernels._src.routing import cuda_fusion as routing


def _position(number: str, axes: Sequence[tuple[int, int]]) -> list[str]:
    """The terms of an offset, for a row-major `number` along axes of these extents and strides."""
    terms = []
    for axis, (extent, stride) in enumerate(axes):
        inner = math.prod(each for each, _ in axes[axis + 1 :])
        digit = number + f" / {inner}" * (inner > 1) + f" % {extent}" * (axis > 0)
        terms += [f"u64({digit}) * {stride}"] * bool(stride)
    return terms


class Renderer:
    def __init__(
        self,
        body: Block,
        grid: Grid,
        storage: Storage,
        batch_shape: tuple[int, ...],
        gave_up: int | None,
    ) -> None:
        self.body, self._length = body, sum(1 for _ in body.walk())
        self.lines: list[str] = []
        self.tables: list[str] = []
        self.outlined: dict[str, str] = {}  # What opens a call in place of a routine's `opening`.
        self.grid, self.storage = grid, storage
        self._batch_shape, self._gave_up = batch_shape, gave_up
        self._names: dict[Scalar | Array, str] = collections.defaultdict(
            lambda: f"v{len(self._names)}"
        )
        self._indent = ""
        self._is_sharing = False  # Whether a team's threads are at different entries.

    def emit(self, *lines: str) -> None:
        self.lines += (self._indent + line for line in lines)

    @contextlib.contextmanager
    def braces(self, opening: str) -> Iterator[None]:
        self.emit(f"{opening} {{".lstrip())
        self._indent += " "
        yield
        self._indent = self._indent[:-1]
        self.emit("}")

    def value(self, x: Scalar) -> str:
        return literal(x.detail, x.dtype) if x.op == "const" else self._names[x]

    def argument(self, x: Scalar) -> str:
        """Its value, for a Scalar that is about to be defined."""
        return self.value(x)

    def typed(self, x: Scalar) -> str:
        return f"{type_name(x.dtype)} {self._names[x]}"

    def define(self, x: Scalar, text: str) -> None:
        self.emit(f"{self.typed(x)} = {text};")

    def assign(self, targets: Sequence[Scalar], values: Sequence[Scalar]) -> None:
        """All at once, so a target may be among the values."""
        pairs = [(x, y) for x, y in zip(targets, values, strict=True) if x is not y]
        held = dict.fromkeys(y for _, y in pairs if y.op == "bound" and y in targets)
        self.emit(*(f"{self.typed(y)}_old = {self.value(y)};" for y in held))
        self.emit(*(f"{self.value(x)} = {self.value(y)}{'_old' * (y in held)};" for x, y in pairs))

    # Memory.

    def in_slot(self, thing: Array | Scalar) -> str:
        home = self.storage.homes[thing]
        memory = "common" if home.in_shared else "slot"
        return f"InSlot<{type_name(thing.dtype)}, {self.grid.width}>({memory}, {home.offset})"

    def _array(self, array: Array) -> str:
        if array.buffer is not None:
            return f"buffer{array.buffer}"
        if array.data is not None and array not in self._names:
            bits = array.data.view(expressions.bits_type(array.dtype))
            entries = ", ".join(literal(entry, bits.dtype) for entry in bits.tolist())
            name = f"{type_name(bits.dtype)} {self._names[array]}"
            self.tables.append(f"__device__ const {name}[] = {{{entries}}};")
        return self._names[array]

    def _entry(self, array: Array, index: Scalar, offset: int) -> str:
        if index.op == "const":
            return f"{self._array(array)}[{offset}]"
        position = f"i64({signed(self.value(index), index.dtype)})"
        return f"{self._array(array)}[{position}{f' + {offset}' * bool(offset)}]"

    def declare(self, array: Array) -> None:
        if array in self.storage.homes:
            self.emit(f"const auto {self._names[array]} = {self.in_slot(array)};")
        elif array.is_local:
            self.emit(f"{type_name(array.dtype)} {self._names[array]}[{max(array.size, 1)}];")

    def _store(self, store: ir.Store) -> None:
        conditions = [] if store.mask is None else [self.value(store.mask)]
        if self.grid.team > 1 and not self._is_sharing and self.storage.is_common(store.array):
            conditions.append(f"Rank<{self.grid.width}>() == 0")
        guard = f"if ({' && '.join(conditions)}) " if conditions else ""
        entry = self._entry(store.array, store.index, store.offset)
        self.emit(f"{guard}{entry} = {self.value(store.value)};")

    def _prefetch(self, item: ir.Prefetch) -> None:
        if self.storage.is_far(item.array):
            threads = self.grid.width * self.grid.team
            start = f"{self._array(item.array)} + i64({self.value(item.index)})"
            self.emit(f"Prefetch<{item.count}, {threads}>({start});")

    def _transfer(self, transfer: ir.Transfer) -> None:
        array, port = transfer.array, transfer.port
        sizes = f"{self.grid.members}, {array.size}"
        arguments = f"group, {self._array(array)}, buffer{port.buffer}"
        function, by_team = f"fused::{transfer.direction.title()}", self.grid.team > 1
        function += "ByTeam" * by_team
        if transfer.direction == "sum":
            return self.emit(f"{function}<{sizes}>({arguments});")
        batch = list(zip(self._batch_shape, port.batch_strides, strict=True))
        place = " + ".join(_position("member", batch) + _position("entry", port.runs))
        run = port.runs[-1][0] if port.runs and port.runs[-1][1] == 1 else 1
        self.emit(
            f"{function}<{sizes}{'' if by_team else f', {run}'}>({arguments}, "
            f"[](u32 member, u32 entry) {{ return {place or 0}; }});"
        )

    # Scalars.

    def _any(self, flag: Scalar, *others: Scalar) -> str:
        name, varies = self.value(flag), any(x.varying for x in (flag, *others))
        return f"AnyLane({name})" if varies and self.grid.width > 1 else name

    def _scalar(self, x: Scalar) -> str:
        args = [self.argument(arg) for arg in x.args]
        if x.op == "load":
            entry = self._entry(x.detail[0], x.args[0], x.detail[1])
            return entry if x.detail[0].data is None else expressions.from_bits(entry, x.dtype)
        if x.op == "any":
            return self._any(x.args[0])
        if x.op == "member":
            width = self.grid.width
            return f"MemberIn<{self.grid.members}, {width}>(group, Lane() % {width})"
        if x.op == "rank":
            return f"Rank<{self.grid.width}>()"
        if x.op == "of_rank":
            return f"OfRank<{self.grid.width}>({', '.join(args)})"
        if x.op == "call":
            return f"{x.detail.name}({', '.join(args)})"
        if x.op == "call_if":  # The function may vote, so all lanes call it or none does.
            flag, usual, *rest = args
            needed = self._any(*x.args)
            return (
                f"{needed} ? Choose({flag}, {x.detail.name}({', '.join(rest)}), {usual}) : {usual}"
            )
        return expressions.operation(x, args)

    # Control flow.

    def block(self, block: Block) -> None:
        for item in block.items:
            self.item(item)
        self.fence(block)

    def fence(self, place: ir.Statement | Scalar | Block) -> None:
        self.emit(*["__syncwarp();"] * (place in self.storage.fences))

    def item(self, item: ir.Statement | Scalar) -> None:
        self.fence(item)
        if isinstance(item, Scalar):
            self.define(item, self._scalar(item))
        elif isinstance(item, ir.Declare):
            self.declare(item.array)
        elif isinstance(item, ir.Store):
            self._store(item)
        elif isinstance(item, ir.Prefetch):
            self._prefetch(item)
        elif isinstance(item, ir.Loop):
            self.loop(item)
        elif isinstance(item, ir.Branch):
            self.branch(item)
        elif isinstance(item, ir.Vote):
            self.vote(item)
        elif isinstance(item, ir.Transfer):
            self._transfer(item)
        elif isinstance(item, ir.Routine):
            use = routines.Use(item, self.grid.width, self.grid.team)
            self.emit(*use.lines(self.outlined.get(use.opening, use.opening), self._array))
        else:
            assert isinstance(item, ir.GiveUp)
            self.emit(f"*buffer{self._gave_up} = true;")
            self.emit(*["ballots.Stop();"] * (self.grid.voting is not Voting.ALONE), "return;")

    def goes_on(self, loop: ir.Loop) -> str:
        return self.value(loop.head.yields[0])

    def is_taken(self, branch: ir.Branch) -> str:
        return self.value(branch.condition)

    def loop(self, loop: ir.Loop) -> None:
        for carried, initial, result in zip(loop.carried, loop.initial, loop.results, strict=True):
            self.define(carried, self.value(initial))
            self._names[result] = self._names[carried]
        items = list(loop.body.walk())
        arrays = [x.detail[0] for x in items if isinstance(x, Scalar) and x.op == "load"]
        is_far = any(map(self.storage.is_far, arrays))
        if len(items) > routing.most_unrolled_items(self._length, self.grid.team, is_far):
            self.emit("#pragma unroll 1")
        with self.braces("while (true)"):
            self.block(loop.head)
            self.emit(f"if (!{self.goes_on(loop)}) break;")
            self._is_sharing ^= loop.shared
            self.block(loop.body)
            self._is_sharing ^= loop.shared
            self.assign(loop.carried, loop.body.yields)

    def branch(self, branch: ir.Branch) -> None:
        for result in branch.results:
            self.define(result, "0")
        openings = (f"if ({self.is_taken(branch)})", "else")
        for opening, block in zip(openings, branch.blocks(), strict=True):
            with self.braces(opening):
                self.block(block)
                self.assign(branch.results, block.yields)

    def vote(self, vote: ir.Vote) -> None:
        if self.grid.voting is Voting.ALONE:
            return self.define(vote.result, self.value(vote.flag))
        self.emit(f"ballots.Vote({self.value(vote.flag)});")
        self.hear(vote)

    def hear(self, vote: ir.Vote) -> None:
        if self._gave_up is not None:
            self.emit("if (ballots.stopped()) return;")
        self.define(vote.result, "ballots.outcome()")
