"""Branch and bound for pipeline throughput. `docs/solver.md` explains the parts."""

from partitioner.solvers.branch_and_bound.driver import search

__all__ = ["search"]
