"""What every layer uses. It knows the targets, but no operation."""
