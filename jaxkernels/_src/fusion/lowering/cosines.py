"""A short cosine or sine transform on a GPU, as a product with its matrix."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxkernels._src.fusion.batch import operations
from jaxkernels._src.fusion.graph.nodes import Node
from jaxkernels._src.fusion.lowering import products, tensors
from jaxkernels._src.fusion.lowering.scope import Scope
from jaxkernels._src.fusion.lowering.tensors import Stored, Tensor

# The entries that SciPy's `orthogonalize` singles out, by type and whether it is of sines.
_INPUT_ENDS = {(1, False): [0, -1], (3, False): [0], (3, True): [-1]}
_OUTPUT_ENDS = {(1, False): [0, -1], (2, False): [0], (2, True): [-1]}


def _matrix(n: int, flags: Mapping[str, Any]) -> np.ndarray:
    type, sine = kind = flags["type"], bool(flags["sine"])
    # Term j of sum k has the angle pi j k / period, with j and k counted in halves.
    whole, half = 2 * np.arange(n) + 2 * sine, 2 * np.arange(n) + 1
    j, k = (half if type in types else whole for types in ((2, 4), (3, 4)))
    period = 4 * (n if type > 1 else n + 1 if sine else n - 1)
    angles = np.pi / period * ((np.outer(k, j) + period) % (2 * period) - period)
    matrix = flags["scale"] * (np.sin if sine else np.cos)(angles)
    matrix[:, _INPUT_ENDS.get(kind, [])] *= flags["input_ends"]
    matrix[_OUTPUT_ENDS.get(kind, [])] *= flags["output_ends"]
    return matrix


def transform(scope: Scope, node: Node) -> Tensor | None:
    if not scope.builder.machine.is_gpu:
        return None
    x, result = scope[node.operands[0]], node.result
    n, real = result.shape[-2], tensors.part_type(result.dtype)[0]
    table = scope.builder.table(_matrix(n, operations.flags(node)).astype(real))
    matrix = scope.settled(Stored(scope.builder, (n, n), real, table))
    factors: tuple[products.Factor, products.Factor] = (
        lambda outer, inner: matrix.at([outer[-2], inner[0]]),
        lambda outer, inner: x.at([*outer[:-2], inner[0], outer[-1]]),
    )
    return products.of_matrices(scope, result, n, factors, x.varying)
