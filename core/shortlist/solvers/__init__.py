"""Penalized regression paths on arrays. `solver.create_solver` is the entry point; docs/solvers.md is the overview.

A *sample* is one weighting of the rows, such as a training fold. A *variable* is a block of columns that enter or leave
the model together. A `Solver` owns the data and its folds; a `PathOptimizer` fits one batch of samples along a λ grid.
"""
