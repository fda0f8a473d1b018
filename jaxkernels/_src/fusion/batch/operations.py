"""Which operations a kernel can hold."""

import functools

from jaxkernels._src.core import registry
from jaxkernels._src.core.signature import Signature
from jaxkernels._src.fusion.graph import simplify
from jaxkernels._src.fusion.graph.nodes import OPAQUE, Block, Node
from jaxkernels._src.fusion.scalars import rules

# These cost nothing in a kernel or in XLA, so each user gets a copy.
LIGHT = frozenset(("constant", "iota", "broadcast_in_dim", "reshape"))
MOVES = frozenset(
    ("transpose", "slice", "reverse", "concatenate", "pad", "dynamic_slice", "dynamic_update_slice")
)
CONTROL = frozenset(("while", "case", "optimization_barrier"))
_OTHERS = frozenset(
    ("dot_general", "reduce", "reduce_window", "sort", "top_k", "gather", "scatter", "custom_call")
)
_ORDERLESS = frozenset(("add", "multiply", "maximum", "minimum", "and", "or", "xor"))
MATMUL = "jaxkernels_matmul"
COSINES = "jaxkernels_dct"
UNDEFINED = "AllocateBuffer"


@functools.cache
def signature(target: str) -> Signature | None:
    """Of one of our own Host targets that works member by member."""
    entry = registry.LIBRARIES["cpu"].targets.get(target)
    if entry is None or target.startswith("jaxkernels_fused"):
        return None
    return Signature.parse(entry.signature, entry.attributes)


def target_of(node: Node) -> str | None:
    return node.attributes.get("call_target_name")


def name_of(node: Node) -> str:
    return target_of(node) or node.op


def is_elementwise(node: Node) -> bool:
    return node.op in rules.NAMES or node.op == "once"


def combiner(node: Node) -> str | None:
    """The operation that a reduction or a scatter applies, if it is one whose order is free."""
    block = node.blocks[0]
    if len(block.nodes) != 1 or block.operands != block.nodes[0].results:
        return None
    (inner,) = block.nodes
    return inner.op if inner.op in _ORDERLESS and {*inner.operands} == {*block.parameters} else None


def cumulative(node: Node) -> tuple[int, bool] | None:
    """For a `reduce_window` that is a running total: its dimension, and whether it is reversed."""
    shape, window = node.operands[0].shape, node["window_dimensions"]
    steps = ("window_strides", "base_dilations", "window_dilations")
    if any(step != 1 for name in steps for step in node.attributes.get(name, ())):
        return None
    dims = [dim for dim, extent in enumerate(window) if extent != 1] or [0]
    if len(dims) > 1 or not shape or node.result.shape != shape or len(node.results) > 1:
        return None
    if window[dims[0]] == 1:
        return None
    padding = node["padding"].array.reshape(-1).tolist()
    before = padding[2 * dims[0]] if len(padding) > 1 else None
    extent = shape[dims[0]]
    if window[dims[0]] != extent or before not in (0, extent - 1):
        return None
    if sum(map(abs, padding)) != extent - 1:
        return None
    return dims[0], before == 0


def _is_scalar_function(block: Block) -> bool:
    return all(
        (
            node.op == "constant"
            or is_elementwise(node)
            or node.op in ("broadcast_in_dim", "reshape")
        )
        and node.result.size == 1
        and not why_unsupported(node)
        for node in block.nodes
    )


def flags(node: Node) -> dict[str, bool | int | float]:
    """The attributes of a call of one of our targets."""
    given = node.attributes.get("mhlo.backend_config") or node.attributes.get("backend_config")
    return dict(given) if isinstance(given, tuple) else {}


def _is_well_formed(node: Node, known: Signature) -> bool:
    """A call that is not stays with XLA, where its handler says what is wrong."""
    if (len(node.operands), len(node.results)) != (len(known.operands), len(known.results)):
        return False
    pairs = list(zip((*node.operands, *node.results), known.operands + known.results, strict=True))
    ranks = {value.ndim - len(field.core) for value, field in pairs}
    given = flags(node)
    if len(ranks) > 1 or min(ranks) < 0 or not known.attributes.keys() <= given.keys():
        return False
    stacks = [field.batch_shape(value) for value, field in pairs]
    if any(
        x not in (1, full) for stack in stacks for x, full in zip(stack, stacks[-1], strict=True)
    ):
        return False
    if node["call_target_name"] != MATMUL:  # The others are checked when the kernel is loaded.
        return True
    (m, k), (inner, n) = (
        x.shape[-2:][:: -1 if given[f"transpose_{name}"] else 1]
        for x, name in zip(node.operands, "ab", strict=True)
    )
    return k == inner and node.result.shape[-2:] == (m, n)


def _why_not_call(node: Node) -> str | None:
    target = node["call_target_name"]
    if target == UNDEFINED:
        return None
    known = signature(target)
    if not known or simplify.has_effect(node):
        return "it calls Python" if "callback" in target else "it is not one of our kernels"
    if not _is_well_formed(node, known):
        return "it does not match its target's signature"
    return None if all(x.size for x in node.operands) else "an operand is empty"


def why_unsupported(node: Node) -> str | None:
    """The blocks of a loop or a branch are not examined."""
    op, values = node.op, (*node.operands, *node.results)
    if op == "custom_call" and (reason := _why_not_call(node)):
        return reason
    if not (op in LIGHT or op in MOVES or op in CONTROL or op in _OTHERS or is_elementwise(node)):
        return "kernels lack this operation"
    if odd := next((value for value in values if value.dtype == OPAQUE), None):
        return f"kernels lack the type {odd.type}"
    if "_xla_compute_type" in dict(node.attributes.get("mhlo.frontend_attributes", ())):
        return "it is placed with compute_on"
    if op in CONTROL:
        return None if simplify.has_slots(node) else "it has a sharding or other annotation"
    if "algorithm" in node.attributes or "result_accuracy" in node.attributes:
        return "it names an algorithm or an accuracy"
    if is_elementwise(node):
        dtypes = [value.dtype for value in node.operands]
        if node.operands[-1].shape not in ((), node.result.shape) or (
            op == "bitcast_convert" and node.operands[0].shape != node.result.shape
        ):
            return "it changes the shape"
        if not rules.supports(op, dtypes, node.result.dtype):
            return f"kernels lack this operation for {dtypes[0]}"
    if op == "reduce_window" and not cumulative(node):
        return "its window is not that of a cumulative sum"
    if op in ("gather", "scatter") and not all(value.size for value in values):
        return "an operand is empty"
    if op == "dot_general" and len({value.dtype.kind for value in values}) > 1:
        return "it mixes kinds of number"
    if not all(map(_is_scalar_function, node.blocks)):
        return "kernels lack an operation in its function"
    return None


def _callbacks(branch: Block) -> list[Node]:
    return [node for node in branch.nodes if "callback" in (target_of(node) or "")]


def seems_to_raise(branch: Block) -> bool:
    """Whether it starts with a pure callback that is given no data, only such things as a code."""
    return any(
        not simplify.has_effect(first) and all(value.size == 1 for value in first.operands)
        for first in _callbacks(branch)[:1]
    )


def gives_up(case: Node, branch: Block) -> bool:
    """Whether a branch reports an error from Python. If it is ever taken, XLA runs the program.

    Equinox raises from a pure callback. Others, such as messages, count only behind a vote.
    """
    source = case.operands[0].node
    while source and source.op in ("convert", "not", "compare", "reshape"):
        source = source.operands[0].node
    voted = bool(source and is_vote(source))
    return any(voted or not simplify.has_effect(callback) for callback in _callbacks(branch))


def is_vote(node: Node) -> bool:
    """Whether it is `any` or `all` of a whole array."""
    if node.op != "reduce" or node.result.dtype != bool or node.result.size != 1:
        return False
    return (combiner(node), node.operands[1].known) in (("or", False), ("and", True))


def work_per_entry(node: Node) -> int:
    """Roughly the instructions of an elementwise node."""
    return rules.cost(node.op, node.operands[0].dtype) if node.op in rules.NAMES else 0
