"""From one member's graph of arrays to the lane IR."""
