"""The lane IR: one member's program in scalars, local arrays and structured control flow."""
