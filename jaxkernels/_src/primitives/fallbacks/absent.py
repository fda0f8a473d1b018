"""The fallback of a kernel that stock JAX has nothing to stand in for."""

from collections.abc import Callable
from typing import Any, NoReturn


def no_stock_route(what: str) -> Callable[..., NoReturn]:
    def refuse(*operands: Any, **params: Any) -> NoReturn:
        raise NotImplementedError(
            f"stock JAX has no {what}, and jaxkernels' kernel cannot serve this call. It runs on "
            "the CPU and on NVIDIA GPUs, and jaxkernels.export.export exports it, but plain "
            "jax.export does not. jaxkernels.explain gives the reason for a call."
        )

    return refuse
