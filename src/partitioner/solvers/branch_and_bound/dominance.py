"""Dominance: drop a node if another one in its batch can finish whenever it can.

Every rule may assume that the plan to find has the fewest stages of all that meet the target. So
if a rival could finish only by leaving out or merging stages, no such plan passes through the node.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from partitioner.graph import Bools, Floats, Ints
from partitioner.solvers.branch_and_bound.nodes import CLOSED, OPEN, Nodes
from partitioner.solvers.branch_and_bound.target import Target

_INDEX_BITS, _BURDEN_BITS, _POSITION_BITS = 22, 19, 17
_TIE = 1e-14


def undominated(nodes: Nodes, target: Target) -> Nodes:
    if len(nodes) < 2:
        return nodes
    if target.further_is_better:
        # A node that is further along, with the same devices left, can finish as the other does,
        # less the layers that it has done. Only its live tensors could then cost more: it needs
        # them to be harmless, and must not miss a constant that the other's open devices hold.
        constants = target.cuts.stored_bytes.take(nodes.position, axis=1).any(axis=0)
        may_lead = nodes.harmless.all(axis=0) & ~(constants & (nodes.status == OPEN).any(axis=0))
        if may_lead.any():
            nodes = nodes.keep(~_beaten(nodes, target, nodes.status, may_lead))
        if may_lead.all():
            return nodes
    # At the same position, with the live tensors in the same places, the same stages cost the same.
    everyone = np.ones(len(nodes), bool)
    return nodes.keep(~_beaten(nodes, target, _whereabouts(nodes, target), everyone))


def _whereabouts(nodes: Nodes, target: Target) -> NDArray[np.int8]:
    """The position, the devices' status, and all about the live tensors that can still matter."""
    cuts, space = target.cuts, target.space
    alive = cuts.wire_bytes.take(nodes.position, axis=1) > 0
    unpaid = alive & ~nodes.copied_out & target.has_copies
    owner_matters = ~nodes.harmless
    if target.has_channel and np.all(space.best_link == space.worst_link):
        owner_matters = np.zeros_like(alive)  # it costs the same from anywhere
    holders_matter = ~nodes.harmless | (alive & target.has_copies)
    holders_matter |= cuts.stored_bytes.take(nodes.position, axis=1) > 0
    held = nodes.held & holders_matter[:, None] & (nodes.status != CLOSED)
    held = held.reshape(-1, len(nodes))
    numbers = np.vstack([(nodes.owner + 1) * (owner_matters | unpaid), nodes.position])
    digits = [(numbers >> shift).astype(np.int8) for shift in (0, 8, 16)]
    return np.vstack([nodes.status, *digits, unpaid, held[held.any(axis=1)]], dtype=np.int8)


def _beaten(nodes: Nodes, target: Target, key: NDArray[np.int8], may_lead: Bools) -> Bools:
    """Which nodes have a rival with an equal key that is as far along and no more burdened.

    Hashing and sorting only pick likely rivals. Each is then compared in full.
    """
    key = key[(key != key[:, :1]).any(axis=1)]
    multipliers = np.random.default_rng(0).integers(2**62, size=len(key))
    digest = np.einsum("k,kn->n", multipliers, key) >> (_POSITION_BITS + _BURDEN_BITS)
    burden = _burden(nodes, target)
    behind = target.problem.layer_count - nodes.position
    order = np.argsort((digest << _POSITION_BITS | behind) << _BURDEN_BITS | burden, kind="stable")

    serial = np.arange(len(nodes))
    digest = digest[order]
    group = np.cumsum(np.append(False, digest[1:] != digest[:-1]))
    rank = np.where(may_lead, burden, 1 << _BURDEN_BITS)[order]
    packed = (-group << (_BURDEN_BITS + 1) | rank) << _INDEX_BITS | serial
    lightest_so_far = np.minimum.accumulate(packed) & ((1 << _INDEX_BITS) - 1)

    beaten = np.zeros(len(nodes), bool)
    # Rivals come earlier in the order, so two nodes never remove each other.
    for rivals in (lightest_so_far, np.maximum(serial - 1, 0)):
        likely = (rivals < serial) & (group[rivals] == group) & may_lead[order[rivals]]
        likely = np.flatnonzero(likely & ~beaten[order])
        node, rival = order[likely], order[rivals[likely]]
        beaten[node[_beats(nodes, target, key, rival, node)]] = True
    return beaten


def _burden(nodes: Nodes, target: Target) -> Ints:
    """One number for all that a node has used up, uneven so that only equal nodes tie."""
    prices = target.space.work.prices * np.linspace(1, 1.01, len(nodes.load))
    burden: Floats = np.einsum("d,dn->n", prices, nodes.load) + nodes.channel
    burden += 1e-3 * nodes.link_seconds.sum(axis=0)
    if len(nodes.weights):
        burden += nodes.weights.sum(axis=0) * (
            target.limit / (target.space.weights_before[-1] or 1)
        )
    return (burden / (burden.max() or 1) * ((1 << _BURDEN_BITS) - 1)).astype(np.intp)


def _beats(nodes: Nodes, target: Target, key: NDArray[np.int8], rival: Ints, node: Ints) -> Bools:
    def both(array: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        return array.take(rival, axis=-1), array.take(node, axis=-1)

    tie = _TIE * target.limit
    wins: Bools = np.equal(*both(key)).all(axis=0) & np.greater_equal(*both(nodes.position))
    wins &= np.subtract(*both(nodes.channel)) <= tie
    wins &= (np.subtract(*both(nodes.load)) <= tie).all(axis=0)
    if len(nodes.weights):
        wins &= (np.less_equal(*both(nodes.weights)) & np.less_equal(*both(nodes.working))).all(0)
    if len(nodes.links):
        theirs, ours = both(nodes.link_seconds)
        wins &= (theirs <= ours * np.equal(*both(nodes.links))).all(axis=0)
    return wins
