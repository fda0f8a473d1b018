"""Renders the scheduled lane IR as LLVM's, with a vector for each varying Scalar."""

from jaxkernels._src.fusion.cpu.llvm.procedures import ENTRY, render

__all__ = ["ENTRY", "render"]
