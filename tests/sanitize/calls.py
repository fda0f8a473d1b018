"""Prints calls of every target of a platform, in many shapes, for replay.cc to make."""

import argparse
import itertools
import random

import numpy as np

from contract.targets import forms_of
from jaxkernels._src import routing
from jaxkernels._src.core import registry
from jaxkernels._src.core.problem import Problem
from jaxkernels._src.factory import kernel
from jaxkernels._src.primitives import every  # noqa: F401

ORDERS = (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 16, 17, 23, 32, 33, 48, 64, 65, 81, 128, 150)
# On CUDA these give a member of a large batch fewer threads.
IN_SLOTS = [f"jaxkernels_{name}" for name in ("syevd", "gesdd", "qr", "ormqr")]


def rectangles(n):
    short = (n + 1) // 2
    return [(n, n), (2 * n, short), (short, n + 1)] + [(1024, 8)] * (n == 128)


def square(n):
    return [{"n": n}]


def with_columns(n):
    return [{"n": n, "k": k} for k in (1, 3, n + 9)]


def with_vectors(n):
    return [{"n": n, "p": p} for p in (0, n)]


def trapezoids(order):
    return [{"m": m, "n": n, "k": min(m, n)} for m, n in rectangles(order)]


def from_either_side(sizes, rows):
    return [
        sizes | {"left": left, "r": rows if left else k, "c": k if left else rows}
        for left in (True, False)
        for k in (1, rows + 9)
    ]


def products(order):
    forms = []
    shapes = [(order,) * 3, (order, order + 1, 1), (1, order, 3), (2 * order, 3, order // 2)]
    for index, (m, k, n) in enumerate(shapes, order):
        turn_a, turn_b = bool(index & 1), bool(index & 2)
        (p, q), (r, s) = (k, m) if turn_a else (m, k), (n, k) if turn_b else (k, n)
        sizes = {"p": p, "q": q, "r": r, "s": s, "m": m, "n": n}
        forms.append(sizes | {"transpose_a": turn_a, "transpose_b": turn_b})
    return forms


def fused_products(order):
    """With c, a bias and an activation, which in full precision take our own second pass."""
    scales = {"alpha_real": 2, "alpha_imag": 0, "beta_real": 1, "beta_imag": 0, "z": 0}
    plain = {"conjugate_a": False, "conjugate_b": False}
    return [
        form
        | scales
        | plain
        | {"u": form["m"], "v": form["n"], "w": form["n"]}
        | {"compute": lambda dtype: 1 if np.finfo(dtype).bits == 32 else 2}
        | {"activation": lambda dtype: 2 * (dtype.kind == "f")}
        for form in products(order)[:2] * (order in (5, 33) or order > 128)
    ]


def transforms(n):
    shapes = [(1, 1, n), (1, 1, 2 * n + 1), (2, 3, n), (1, n, 2)] + [(1, 1, 1031)] * (n > 128)
    return [{"l": a, "m": b, "n": c, "h": c // 2 + 1, "scale": 0.5} for a, b, c in shapes]


# For each target, the sizes and attributes to call it with at one order. Flags that are left out
# are drawn at random. Any other target is called as the contract's table calls it.
_DCT_WEIGHTS = ("scale", "input_ends", "output_ends")
FORMS = {
    "potrf": lambda n: [{"n": n, "lower": lower} for lower in (True, False)],
    "potrs": with_columns,
    "getrf": trapezoids,
    "getrs": with_columns,
    "lu_pivots_to_permutation": lambda n: [{"n": n, "k": k} for k in (n, n // 2)],
    "trsm": lambda n: from_either_side({"n": n}, n),
    "gesv": with_columns,
    "inv": square,
    "det": square,
    "slogdet": square,
    "geqrf": trapezoids,
    "orgqr": lambda n: [s for s in trapezoids(n) if s["m"] >= s["n"]],
    "ormqr": lambda n: [f for s in trapezoids(n)[:2] for f in from_either_side(s, s["m"])],
    "qr": lambda n: [
        s | {"p": p, "s": rows}
        for s in trapezoids(n)
        for p, rows in ((s["k"], s["k"]), (s["m"], s["m"]), (0, s["k"]))
    ],
    "syevd": with_vectors,
    "gesdd": lambda n: [
        s | {"p": p, "q": q}
        for s in trapezoids(n)
        for p, q in ((s["k"], s["k"]), (s["m"], s["n"]), (0, 0))
    ],
    "gehrd": lambda n: [{"n": n, "k": max(n - 1, 0)}],
    "gees": with_vectors,
    "geev": lambda n: [{"n": n, "p": p, "q": q} for p, q in ((0, 0), (0, n), (n, n))],
    "expm": square,
    "expm_frechet": square,
    "trsqrt": square,
    "trlog": square,
    "trsyl": lambda n: [{"m": m, "n": n} for m in (n, n // 2)],
    "matmul": products,
    "fused_matmul": fused_products,
    "fft": transforms,
    "rfft": transforms,
    "irfft": transforms,
    "dct": lambda n: [
        {"n": n + (type == 1), "w": w, "type": type} | dict.fromkeys(_DCT_WEIGHTS, 0.5)
        for type in (1, 2, 3, 4)
        for w in (1, 11)
        if (n, type) != (0, 1)
    ],
}


def describe(ours, platform, dtype, batch, form, rng):
    """One line: the target, its operands, its results and its attributes, each list counted."""
    signature, dtype = ours.signature, np.dtype(dtype)
    form = {name: value(dtype) if callable(value) else value for name, value in form.items()}
    params = {name: form.get(name, rng.random() < 0.5) for name in signature.attributes}
    sizes = {name: size for name, size in form.items() if name not in params}
    problem = Problem(dtype, (batch,), sizes, params)
    needs = routing.cuda.needs(ours.target, problem, portable=False) if platform == "cuda" else None
    if needs and needs.obstacle:
        return None
    sharing = rng.random() < 0.3

    def buffer(field):
        shape = [
            1 if field.shared and (sharing or field.core == ("z",)) else batch,
            *(sizes[d] for d in field.core),
        ]
        element = dtype if field.typing == "any" else field.dtype(dtype)
        return f"{element} {len(shape)} {' '.join(map(str, shape))}"

    operands, results = ([*map(buffer, side)] for side in (signature.operands, signature.results))
    if needs and needs.workspace_bytes:
        results.append(f"uint8 1 {needs.workspace_bytes}")
    attributes = [
        f"{name} {np.dtype(signature.attributes[name])} {value:g}"
        for name, value in sorted(params.items())
    ]
    lists = (" ".join([str(len(items)), *items]) for items in (operands, results, attributes))
    return " ".join([ours.target, *lists])


def calls(platform, orders):
    rng = random.Random(0)
    for ours, n in itertools.product(kernel.KERNELS.values(), orders):
        if ours.target not in registry.LIBRARIES[platform].targets:
            continue
        # Several vectors or warps of small matrices with a tail; on Host, the scalar path too.
        batches = [37 if n <= 8 else 9 if n <= 33 else 2]
        batches += ([1] if n <= 33 else [9] * (n <= 65)) if platform == "cpu" else []
        if platform == "cuda" and ours.target in IN_SLOTS and n in (9, 16, 23, 32, 48):
            batches.append(129)
        listed = FORMS.get(ours.target.removeprefix("jaxkernels_"))
        forms = listed(n) if listed else forms_of(ours.target, n)
        dtypes = [name for name in ours.dtypes if name not in ("float16", "bfloat16", "int8")]
        for dtype, batch, form in itertools.product(dtypes, batches, forms):
            if line := describe(ours, platform, dtype, batch, form, rng):
                yield line


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platform", choices=list(registry.LIBRARIES))
    parser.add_argument("--orders", nargs="+", type=int, default=ORDERS)
    options = parser.parse_args()
    print(*calls(options.platform, options.orders), sep="\n")
