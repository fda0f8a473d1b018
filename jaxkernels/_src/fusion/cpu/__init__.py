"""From the lane IR to a call of the Host target."""
