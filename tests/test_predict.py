"""The paper's matrix formulas, by themselves and against `evaluate()`."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import partitioner as pt
from partitioner import predict

# The worked example: A, B, C on x, y, x.
P = np.array([[1, 0, 1], [0, 1, 0]])
S = np.array([[0, 1, 10], [0, 0, 1], [0, 0, 0]])


@st.composite
def matrices(draw):
    """An assignment with c, S, eta, theta and nu to go with it."""
    layers, devices = draw(st.integers(1, 8)), draw(st.integers(1, 4))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    sizes = np.triu(rng.integers(1, 20, (layers, layers)) * (rng.random((layers, layers)) < 0.5), 1)
    theta = np.triu(rng.uniform(0.5, 20, (devices, devices)), 1)
    return (
        rng.integers(devices, size=layers),
        rng.uniform(1, 9, layers),
        sizes,
        rng.uniform(0.5, 3, devices),
        theta + theta.T,
        rng.choice([2, 16, math.inf], devices),
    )


def by_name(assignment):
    return {f"L{i}": f"d{device}" for i, device in enumerate(assignment, 1)}


@given(matrices())
def test_the_formulas_equal_evaluate(drawn):
    assignment, c, sizes, eta, theta, _ = drawn
    model, network = pt.Model.from_matrices(c, sizes), pt.Network.from_matrices(eta, theta)
    plan = pt.evaluate(model, network, by_name(assignment))

    placement = predict.placement_matrix(assignment, len(eta))
    compute = predict.compute_times(placement, c, eta)
    transfer = predict.transfer_times(placement, sizes, theta)

    assert np.array_equal(placement, plan.matrix)
    assert compute == pytest.approx(plan.compute_times)
    assert transfer == pytest.approx(plan.transfer_times)
    assert predict.period(compute, transfer) == pytest.approx(plan.period)
    assert predict.throughput(compute, transfer) == pytest.approx(plan.throughput)
    assert predict.split_points(placement) == plan.splits
    assert [
        (f"d{device}", [f"L{i + 1}" for i in layers])
        for device, layers in predict.threads(placement)
    ] == [(stage.device, list(stage.layers)) for stage in plan.stages]


@given(matrices())
def test_the_formulas_equal_evaluate_with_copies_on_a_shared_channel(drawn):
    assignment, c, sizes, eta, _, nu = drawn
    devices = [
        pt.Device(f"d{i}", rate, copy_bandwidth=None if math.isinf(copy) else copy)
        for i, (rate, copy) in enumerate(zip(eta, nu, strict=True))
    ]
    network = pt.Network(devices, bandwidth=3, shared=True)
    plan = pt.evaluate(pt.Model.from_matrices(c, sizes), network, by_name(assignment))

    placement = predict.placement_matrix(assignment, len(eta))
    compute = predict.compute_times(placement, c, eta) + predict.copy_times(placement, sizes, nu)
    transfer = predict.transfer_times(placement, sizes, np.full((len(eta), len(eta)), 3))

    assert compute == pytest.approx(plan.compute_times)
    assert predict.period(compute, transfer, shared=True) == pytest.approx(plan.period)
    assert predict.throughput(compute, transfer, shared=True) == pytest.approx(plan.throughput)


def test_the_papers_example_has_three_threads():
    placement = predict.placement_matrix([0, 0, 0, 1, 1, 0, 0], 2)
    assert placement.tolist() == [[1, 1, 1, 0, 0, 1, 1], [0, 0, 0, 1, 1, 0, 0]]
    assert predict.threads(placement) == [(0, range(3)), (1, range(3, 5)), (0, range(5, 7))]
    assert predict.split_points(placement) == 2


def test_the_worked_example():
    assert predict.compute_times(P, [1, 2, 1], [1, 1]).tolist() == [2, 2]
    assert predict.transfer_times(P, S, np.ones((2, 2))).tolist() == [[0, 1], [1, 0]]
    assert predict.copy_times(P, S, [4, math.inf]).tolist() == [0.5, 0]


def test_a_shared_channel_adds_up_the_transfers():
    compute, transfer = np.array([1, 2]), np.array([[0, 3], [1, 0]])
    assert predict.period(compute, transfer) == 3
    assert predict.period(compute, transfer, shared=True) == 4


@pytest.mark.filterwarnings("error")
def test_a_missing_link_takes_for_ever_only_if_it_is_used():
    placement = predict.placement_matrix([0, 1], 2)
    times = predict.transfer_times(placement, [[0, 5], [0, 0]], np.zeros((2, 2)))
    assert times.tolist() == [[0, math.inf], [0, 0]]


@pytest.mark.filterwarnings("error")
def test_no_work_is_unlimited_throughput():
    assert predict.throughput(np.zeros(2), np.zeros((2, 2))) == math.inf
