"""The cost model.

The public functions are the paper's matrix formulas. `costs` and `schedule` hold the general
model, with shared tensors, ends and measured times, that `evaluate()` and every solver use.
"""

from partitioner.predict.matrices import (
    compute_times,
    copy_times,
    memory,
    period,
    placement_matrix,
    split_points,
    threads,
    throughput,
    transfer_times,
)

__all__ = [
    "compute_times",
    "copy_times",
    "memory",
    "period",
    "placement_matrix",
    "split_points",
    "threads",
    "throughput",
    "transfer_times",
]
