"""StableHLO's elementwise operations and functions, written over the lane IR."""
