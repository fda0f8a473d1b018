"""Renders the scheduled lane IR as LLVM's, with a vector for each varying Scalar."""
