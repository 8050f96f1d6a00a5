"""What a model costs, and what judges it on the target."""
