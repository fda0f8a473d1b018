"""The lane IR as text, for people. A * marks what varies between lanes."""

from collections.abc import Iterator, Sequence
from typing import Any

from jaxkernels._src.fusion.lanes import ir


class _Names(dict[Any, str]):
    def __missing__(self, thing: Any) -> str:
        self[thing] = f"{'@' if isinstance(thing, ir.Array) else '%'}{len(self)}"
        return self[thing]

    def of(self, thing: Any) -> str:
        if isinstance(thing, list | tuple):
            return f"({', '.join(map(self.of, thing))})"
        if isinstance(thing, ir.Scalar) and thing.op == "const":
            return repr(thing.detail)
        if isinstance(thing, ir.Argument | ir.Procedure):
            return self[thing.array] if isinstance(thing, ir.Argument) else thing.name
        return self[thing] if isinstance(thing, ir.Scalar | ir.Array) else str(thing)

    def typed(self, thing: Any) -> str:
        extent = f"[{thing.size}]" if isinstance(thing, ir.Array) else ""
        return f"{self[thing]}: {thing.dtype}{extent}{'*' * thing.varying}"


def _lane_lines(block: ir.Block, names: _Names, indent: str) -> Iterator[str]:
    for item in block.items:
        if isinstance(item, ir.Scalar):
            detail = "" if item.detail is None else f" {names.of(item.detail)}"
            yield f"{indent}{names.typed(item)} = {item.op}{names.of(item.args)}{detail}"
        elif isinstance(item, ir.Declare):
            yield f"{indent}declare {names.typed(item.array)}"
        else:
            fields = vars(item).items()
            shown = (f"{k}={names.of(v)}" for k, v in fields if not isinstance(v, ir.Block | None))
            yield f"{indent}{type(item).__name__.lower()} {' '.join(shown)}"
            for inner in item.blocks():
                yield from _lane_lines(inner, names, indent + "  ")
    yield f"{indent}yield {names.of(block.yields)}"


def procedures(scheduled: Sequence[ir.Procedure]) -> str:
    names, lines = _Names(), []
    for procedure in scheduled:
        lines.append(f"{procedure.name}({', '.join(map(names.typed, procedure.parameters))})")
        lines += _lane_lines(procedure.body, names, "  ")
    return "\n".join(lines) + "\n"
