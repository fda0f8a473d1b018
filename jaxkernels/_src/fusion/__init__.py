"""Compiling a whole batched program into one kernel. docs/development.md describes the passes."""
