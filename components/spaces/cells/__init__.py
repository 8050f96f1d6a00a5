"""The paper's search space: a normal and a reduction cell."""
