"""From the lane IR to a call of the CUDA target, with a member in each thread."""
