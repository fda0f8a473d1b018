"""A member's graph as text, for people. A * marks what varies between members."""

import collections
from collections.abc import Iterator, Sequence

from jaxkernels._src.fusion.graph.nodes import Block, Value


def graph(body: Block) -> str:
    names: dict[Value, str] = collections.defaultdict(lambda: f"%{len(names)}")

    def used(values: Sequence[Value]) -> str:
        return ", ".join(names[value] for value in values)

    def defined(values: Sequence[Value]) -> str:
        return ", ".join(f"{names[x]}: {x.dtype}{list(x.shape)}{'*' * x.varying}" for x in values)

    def lines(block: Block, indent: str) -> Iterator[str]:
        yield f"{indent}block({defined(block.parameters)})"
        for node in block.nodes:
            shown = {k: v for k, v in node.attributes.items() if isinstance(v, str | int | tuple)}
            detail = node["value"].splat if node.op == "constant" else shown or ""
            call = f"{node.op}({used(node.operands)}) {detail}".rstrip()
            yield f"{indent}  {defined(node.results)} = {call}"
            for inner in node.blocks:
                yield from lines(inner, indent + "    ")
        yield f"{indent}  yield ({used(block.operands)})"

    return "\n".join(lines(body, "")) + "\n"
