"""From the lane IR to a call of the CUDA target, with a thread or a team for each member."""
