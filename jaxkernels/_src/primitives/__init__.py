"""A module for each family of kernels."""
