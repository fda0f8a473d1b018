"""Exporting programs with our targets in them."""

from jaxkernels._src.export import export

__all__ = ["export"]
