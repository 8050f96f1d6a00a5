"""The paper's search space: operations, genotypes, the stack of cells and its supernet."""
