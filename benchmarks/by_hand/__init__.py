"""Fused programs beside the same programs written by hand in CUDA."""
