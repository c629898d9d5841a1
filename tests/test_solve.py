import math

import pytest

import partitioner as pt
from tests.strategies import random_problem, worked_example

CHAIN = pt.Model.chain([4, 4, 4, 4], [1, 1, 1], input_bytes=1, output_bytes=1)
PAIR = pt.Network.uniform(2, 1, 1)
ALTERNATING_PINS = {"L1": "d0", "L2": "d1", "L3": "d0", "L4": "d1"}


def hard_case():
    """Far too many near-equal placements for a proof at the first attempt."""
    return random_problem(1, 60, 8, {"skips", "fractions", "mixed_devices", "mixed_links"})


@pytest.mark.parametrize(
    "options", [{}, {"objective": "throughput"}, {"method": "branch_and_bound"}], ids=str
)
def test_the_default_is_a_proved_search_for_throughput(options):
    plan = pt.solve(CHAIN, PAIR, **options)
    assert (plan.objective, plan.method) == ("throughput", "branch_and_bound")
    assert (plan.status, plan.period, plan.speedup) == ("optimal", 8, 2)


def test_one_layer_goes_to_the_fastest_device():
    network = pt.Network([pt.Device("slow", 1), pt.Device("fast", 2)], 1)
    plan = pt.solve(pt.Model.chain([6], []), network)
    assert (dict(plan.placement), plan.period) == ({"L1": "fast"}, 3)


def test_one_device_needs_no_bandwidth():
    plan = pt.solve(CHAIN, pt.Network([pt.Device("only", 2)]), source="only", sink="only")
    assert (len(plan.stages), plan.period, plan.status) == (1, 8, "optimal")


def test_a_model_with_no_work_is_one_stage():
    plan = pt.solve(pt.Model.chain([0, 0, 0], [1, 0]), PAIR, gap=0)
    assert (len(plan.stages), plan.period, plan.gap, plan.status) == (1, 0, 0, "optimal")
    assert plan.throughput == math.inf
    assert "d0" in str(plan) or "d1" in str(plan)


def test_measured_times_need_neither_flops_nor_a_rate():
    model = pt.Model(
        [
            pt.Layer("A", seconds={"cpu": 1, "gpu": 5}),
            pt.Layer("B", seconds={"cpu": 9, "gpu": 2}),
        ],
        [pt.Tensor("t", 1, "A", ["B"])],
    )
    plan = pt.solve(model, pt.Network([pt.Device("gpu"), pt.Device("cpu")], 1))
    assert (dict(plan.placement), plan.period) == ({"A": "cpu", "B": "gpu"}, 2)


def test_a_long_chain_does_not_overflow_the_stack():
    model = pt.Model.chain([1] * 3000, [1] * 2999)
    assert pt.solve(model, PAIR, max_splits=1).period == 1500


def test_the_default_split_limit_is_the_number_of_devices():
    # Only strict alternation, with 3 splits, keeps the two fat tensors off the link.
    model = pt.Model.from_matrices(
        [1, 1, 1, 1], [[0, 0, 9, 0], [0, 0, 0, 9], [0, 0, 0, 0], [0, 0, 0, 0]]
    )
    assert pt.solve(model, PAIR).period == 4
    assert pt.solve(model, PAIR, max_splits=None).period == 2


def test_the_default_split_limit_grows_to_what_the_pins_need():
    assert dict(pt.solve(CHAIN, PAIR, pin=ALTERNATING_PINS).placement) == ALTERNATING_PINS


def test_speedup_ignores_pins():
    network = pt.Network([pt.Device("slow", 1), pt.Device("fast", 4)], 1)
    assert pt.solve(pt.Model.chain([4], []), network, pin={"L1": "slow"}).speedup == 0.25


def heavy_chain(*weights):
    layers = [pt.Layer(f"L{i}", 1, weight_bytes=weight) for i, weight in enumerate(weights, 1)]
    tensors = [pt.Tensor(f"t{i}", 1, f"L{i}", [f"L{i + 1}"]) for i in range(1, len(weights))]
    return pt.Model(layers, tensors)


def small_pair(bandwidth=1):
    return pt.Network([pt.Device(name, 1, memory=100) for name in ("d0", "d1")], bandwidth)


def test_speedup_is_none_when_no_device_holds_the_whole_model():
    plan = pt.solve(heavy_chain(100, 100), small_pair())
    assert (plan.splits, plan.speedup) == (1, None)


@pytest.mark.parametrize(
    ("model", "network", "options", "words"),
    [
        (heavy_chain(1, 137), small_pair(), {}, ["memory", "L2", "37"]),
        (heavy_chain(90, 90, 90), small_pair(), {}, ["memory"]),
        (heavy_chain(60, 60, 60), small_pair(), {}, ["memory"]),
        (heavy_chain(90, 90), small_pair(), {"max_splits": 0}, ["max_splits"]),
        (heavy_chain(90, 90), small_pair(bandwidth=0), {}, ["link"]),
        (heavy_chain(50, 100, 50), small_pair(), {"reuse": False}, ["reuse"]),
        (CHAIN, small_pair(bandwidth=0), {"source": "d0", "sink": "d1"}, ["link"]),
        (CHAIN, PAIR, {"pin": ALTERNATING_PINS, "max_splits": 2}, ["max_splits"]),
        (CHAIN, PAIR, {"pin": ALTERNATING_PINS, "reuse": False}, ["reuse"]),
    ],
    ids=[
        "one layer too big",
        "too big in total",
        "no way to pack",
        "needs a split",
        "needs a link",
        "needs reuse",
        "sink out of reach",
        "pins need splits",
        "pins need reuse",
    ],
)
def test_an_impossible_problem_names_the_limit_in_the_way(model, network, options, words):
    with pytest.raises(pt.InfeasibleError) as error:
        pt.solve(model, network, **options)
    assert [word for word in words if word not in str(error.value)] == []


def test_a_time_limit_returns_the_best_plan_so_far_and_says_so():
    plan = hard_case().solve(max_splits=12, gap=0, time_limit=1e-9)
    assert plan.status == "feasible"
    assert plan.lower_bound < plan.period
    assert "time limit" in str(plan).lower()


def test_ctrl_c_returns_the_best_plan_so_far_and_says_so():
    def press_ctrl_c(*_):
        raise KeyboardInterrupt

    try:
        plan = hard_case().solve(max_splits=12, gap=0, progress=press_ctrl_c)
    except KeyboardInterrupt:  # left alone, it would end the whole test run
        pytest.fail("solve() let the interrupt through")
    assert plan.status == "feasible"
    assert plan.lower_bound < plan.period
    assert "interrupt" in str(plan).lower()


def test_an_error_in_the_progress_callback_is_not_swallowed():
    with pytest.raises(ZeroDivisionError):
        hard_case().solve(max_splits=12, gap=0, progress=lambda *_: 1 / 0)


@pytest.mark.parametrize("progress", [None, False])
def test_solve_is_silent_outside_a_terminal(progress, capsys):
    pt.solve(*worked_example(), progress=progress)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"objective": "thruput"}, ["thruput", "throughput"]),
        ({"method": "branch_and_bond"}, ["branch_and_bond", "branch_and_bound"]),
        ({"objective": "latency", "method": "branch_and_bound"}, ["latency"]),
        ({"max_splits": -1}, ["max_splits", "-1"]),
        ({"max_splits": 1.5}, ["max_splits", "1.5"]),
        ({"max_splits": "many"}, ["max_splits", "many"]),
        ({"reuse": "no"}, ["reuse"]),
        ({"gap": -0.1}, ["gap", "-0.1"]),
        ({"gap": math.nan}, ["gap"]),
        ({"time_limit": -1}, ["time_limit", "-1"]),
        ({"time_limit": math.nan}, ["time_limit"]),
        ({"source": "camera"}, ["source", "camera"]),
        ({"sink": "screen"}, ["sink", "screen"]),
        ({"pin": {"L9": "d0"}}, ["pin", "L9"]),
        ({"pin": {"L1": "d9"}}, ["pin", "d9"]),
        ({"pin": ["L1"]}, ["pin"]),
        ({"progress": "yes"}, ["progress"]),
    ],
    ids=str,
)
def test_a_bad_option_is_named(options, words):
    with pytest.raises(pt.InputError) as error:
        pt.solve(CHAIN, PAIR, **options)
    assert [word for word in words if word not in str(error.value)] == []


def test_swapped_arguments_are_an_input_error():
    with pytest.raises(pt.InputError, match="Model"):
        pt.solve(PAIR, CHAIN)


@pytest.mark.parametrize(("end", "missing"), [("source", "input"), ("sink", "output")])
def test_an_end_needs_a_tensor_to_carry(end, missing):
    with pytest.raises(pt.InputError, match=missing):
        pt.solve(*worked_example(), **{end: "x"})


@pytest.mark.parametrize(
    ("layer", "device"),
    [
        (pt.Layer("conv", seconds={"gpu": 1}), pt.Device("board", 1, kind="pi5")),
        (pt.Layer("conv", 1), pt.Device("board", kind="pi5")),
    ],
    ids=["no flops", "no rate"],
)
def test_a_layer_that_cannot_be_timed_names_itself_and_the_kind(layer, device):
    with pytest.raises(pt.InputError, match="conv") as error:
        pt.solve(pt.Model([layer], []), pt.Network([device]))
    assert "pi5" in str(error.value)


def test_errors_can_be_caught_by_their_base_classes():
    for error in (pt.InputError, pt.InfeasibleError, pt.NoPlanError):
        assert issubclass(error, pt.PartitionerError)
    assert issubclass(pt.InputError, ValueError)
    assert not issubclass(pt.NoPlanError, pt.InfeasibleError)
