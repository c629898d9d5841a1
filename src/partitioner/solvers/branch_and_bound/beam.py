"""The beam: a narrow, diverse frontier that finds good plans long before a proof."""

import numpy as np

from partitioner.solvers.branch_and_bound.nodes import OPEN, Nodes


def narrowed(nodes: Nodes, width: int) -> Nodes:
    """The `width` most promising nodes, taken in turn from groups of similar ones.

    Slack alone would favour nodes that have put off their waste, by keeping devices open or by
    placing few layers. So nodes compete only with those as far along and with as many devices open.
    """
    opened = (nodes.status == OPEN).sum(axis=0)
    offset = nodes.position - nodes.position.min()
    bands = int(width**0.5)
    group = opened * bands + offset * bands // (offset.max() + 1)
    best_first = np.argsort(-nodes.slack, kind="stable")
    by_group = np.argsort(group[best_first].astype(np.int32), kind="stable")
    sorted_groups = group[best_first[by_group]]
    turn = np.empty(len(nodes), np.intp)
    turn[by_group] = np.arange(len(nodes)) - sorted_groups.searchsorted(sorted_groups)
    return nodes.take(best_first[np.argsort(turn, kind="stable")[:width]])
