"""What several derivative rules have in common."""
