"""A kernel and its functions: their statements, control flow, entries and exits."""

from collections.abc import Sequence

from jaxkernels._src.fusion.cpu import program
from jaxkernels._src.fusion.cpu.llvm.scalars import Scalars
from jaxkernels._src.fusion.cpu.llvm.text import Text
from jaxkernels._src.fusion.cpu.llvm.values import Values
from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lanes.ir import Block, Scalar
from jaxkernels._src.fusion.lanes.memory import Memory

ENTRY = "kernel"


class _Renderer:
    def __init__(self, text: Text, members: int, memory: Memory) -> None:
        self.steps: list[ir.Transfer | ir.Routine] = []
        self._text, self._values = text, Values(text, members, memory)
        self._scalars = Scalars(text, self._values, members)
        self._resumes: list[str] = []

    def _block(self, block: Block) -> None:
        for item in block.items:
            if isinstance(item, Scalar):
                self._values.define(item, self._scalars.compute(item))
            elif isinstance(item, ir.Store):
                self._values.store(item)
            elif isinstance(item, ir.Loop):
                self._loop(item)
            elif isinstance(item, ir.Branch):
                self._branch(item)
            elif isinstance(item, ir.Vote):
                self._vote(item)
            elif isinstance(item, ir.GiveUp):
                self._text.lines.append(f"ret i32 {program.GAVE_UP}")
                self._text.start(self._text.fresh())
            elif isinstance(item, ir.Transfer | ir.Routine):
                slot = self._text.emit(f"getelementptr ptr, ptr %steps, i64 {len(self.steps)}")
                step = self._text.emit(f"load ptr, ptr {slot}")
                function = self._text.emit(f"load ptr, ptr {step}")
                self._text.lines.append(f"call void {function}(ptr {step}, ptr %frame)")
                self.steps.append(item)

    def _jump(self, label: str, values: list[Scalar], targets: list[Scalar]) -> list[str]:
        """Ends a block, and returns its entries for the phis of `targets`."""
        names = [self._values.value(x, to.varying) for x, to in zip(values, targets, strict=True)]
        self._text.lines.append(f"br label %{label}")
        return [f"[{name}, %{self._text.label}]" for name in names]

    def _loop(self, loop: ir.Loop) -> None:
        head, body, done = self._text.fresh(), self._text.fresh(), self._text.fresh()
        entering = self._jump(head, loop.initial, loop.carried)
        self._text.start(head)
        first_phi = len(self._text.lines)
        phis = [
            self._text.emit(f"phi {self._text.type(x.dtype, x.varying)} {entry}")
            for x, entry in zip(loop.carried, entering, strict=True)
        ]
        for x, phi in zip(loop.carried, phis, strict=True):
            self._values.define(x, phi)
        self._block(loop.head)
        flag = self._values.value(loop.head.yields[0], False)
        self._text.lines.append(f"br i1 {flag}, label %{body}, label %{done}")
        self._text.start(body)
        self._block(loop.body)
        for i, entry in enumerate(self._jump(head, loop.body.yields, loop.carried)):
            self._text.lines[first_phi + i] += f", {entry}"
        self._text.start(done)
        finals = [self._values.value(x, x.varying) for x in loop.carried]
        for result, name in zip(loop.results, finals, strict=True):
            self._values.define(result, name)

    def _branch(self, branch: ir.Branch) -> None:
        *labels, join = self._text.fresh(), self._text.fresh(), self._text.fresh()
        flag = self._values.value(branch.condition, False)
        self._text.lines.append(f"br i1 {flag}, label %{labels[0]}, label %{labels[1]}")
        entries = []
        for label, block in zip(labels, branch.blocks(), strict=True):
            self._text.start(label)
            self._block(block)
            entries.append(self._jump(join, block.yields, branch.results))
        self._text.start(join)
        phis = [
            self._text.emit(f"phi {self._text.type(x.dtype, x.varying)} {taken}, {otherwise}")
            for x, taken, otherwise in zip(branch.results, *entries, strict=True)
        ]
        for result, phi in zip(branch.results, phis, strict=True):
            self._values.define(result, phi)

    def _vote(self, vote: ir.Vote) -> None:
        self._resumes.append(self._text.fresh())
        flag = self._values.value(vote.flag, False)
        self._text.lines.append(f"store i64 {len(self._resumes)}, ptr %state")
        code = self._text.emit(f"select i1 {flag}, i32 {program.VOTES_YES}, i32 {program.VOTES_NO}")
        self._text.lines.append(f"ret i32 {code}")
        self._text.start(self._resumes[-1])
        outcome = self._values.field(program.FRAME.outcome, "i64")
        self._values.define(vote.result, self._text.emit(f"icmp ne i64 {outcome}, 0"))

    def kernel(self, kernel: ir.Procedure) -> None:
        self._text.start("start")
        self._block(kernel.body)
        # Unless the stack is aligned, spilled vectors straddle cache lines.
        entry = [f"define i32 @{ENTRY}(ptr %frame) alignstack(64) #0 {{"]
        for name in ("scratch", "state", "buffers", "steps"):
            entry.append(
                f"%{name}.at = getelementptr i8, ptr %frame, i64 {getattr(program.FRAME, name)}"
            )
            entry.append(f"%{name} = load ptr, ptr %{name}.at")
        entry += self._values.prologue
        cases = " ".join(f"i64 {i}, label %{label}" for i, label in enumerate(self._resumes, 1))
        if cases:
            entry += [
                "%resume = load i64, ptr %state",
                f"switch i64 %resume, label %start [{cases}]",
            ]
        else:
            entry.append("br label %start")
        self._text.lines = [*entry, *self._text.lines, f"ret i32 {program.FINISHED}", "}"]

    def function(self, procedure: ir.Procedure) -> None:
        varying, result = procedure.parameters[0].varying, procedure.body.yields[0]
        for x in procedure.parameters:
            self._values.define(x, f"%{self._text.fresh()}")
        parameters = ", ".join(self._values.typed(x, varying) for x in procedure.parameters)
        kind = self._text.type(result.dtype, varying)
        self._text.lines.append(
            f"define internal fastcc {kind} @{procedure.name}({parameters}) #0 {{"
        )
        self._text.start("start")
        self._block(procedure.body)
        returned = self._values.typed(result, varying)
        self._text.lines += [f"ret {returned}", "}"]


def render(
    procedures: Sequence[ir.Procedure], width: int, members: int, memory: Memory, has_gathers: bool
) -> tuple[str, list[ir.Transfer | ir.Routine]]:
    """The module for a kernel and its functions, and the steps that it calls by number."""
    text = Text(width, has_gathers)
    renderer = _Renderer(text, members, memory)
    renderer.kernel(procedures[0])
    for procedure in procedures[1:]:
        renderer.function(procedure)
    ending = [
        # The code must stand alone: no calls to memset, and no tables of addresses.
        'attributes #0 = { nounwind "no-builtins" "no-jump-tables"="true" '
        '"min-legal-vector-width"="512" "prefer-vector-width"="512" }',
        '!0 = !{!"branch_weights", i32 1, i32 2000}',
    ]
    return "\n".join([*text.lines, *text.globals.values(), *ending, ""]), renderer.steps
