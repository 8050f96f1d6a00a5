"""What the commands stand on: from flags to a plan, and from a plan to stages in a run folder."""
