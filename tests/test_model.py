import math
import pickle

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import partitioner as pt
from tests.strategies import problems


def graph_model(names, edges):
    """Layers with one-letter names, and a tensor for each two-letter edge."""
    tensors = [pt.Tensor(edge, 1, edge[0], [edge[1]]) for edge in edges.split()]
    return pt.Model([pt.Layer(name, 1) for name in names], tensors)


def order(model):
    return [layer.name for layer in model.layers]


def flows(model):
    return [(t.producer, t.consumers, t.bytes, t.output) for t in model.tensors]


def test_a_topological_order_is_kept():
    assert order(graph_model("abxcyd", "ab bc cd ax xy yd")) == list("abxcyd")


def test_any_other_order_is_sorted_one_branch_at_a_time():
    sorted_names = "".join(order(graph_model("dbxcya", "ab bc cd ax xy yd")))
    assert sorted_names in ("abcxyd", "axybcd")


@given(problems(max_layers=10), st.data())
def test_shuffled_layers_end_up_in_a_topological_order(case, data):
    model = pt.Model(data.draw(st.permutations(case.model.layers)), case.model.tensors)
    names = order(model)
    assert sorted(names) == sorted(order(case.model))
    for tensor in model.tensors:
        if tensor.producer is not None:
            assert all(names.index(tensor.producer) < names.index(c) for c in tensor.consumers)


def test_a_long_chain_given_backwards_is_sorted():
    chain = pt.Model.chain([1] * 3000, [1] * 2999)
    assert pt.Model(chain.layers[::-1], chain.tensors) == chain


def test_a_cycle_is_listed_without_the_layers_around_it():
    with pytest.raises(pt.InputError, match="cycle") as error:
        graph_model("abcde", "ab bc cd db de")
    assert [name for name in "abcde" if repr(name) in str(error.value)] == ["b", "c", "d"]


def test_flops_left_out_are_unknown_not_free():
    assert pt.Layer("a").flops is None


def test_chain():
    model = pt.Model.chain([1, "2 kFLOP"], ["3 kB"], input_bytes=4, output_bytes=0)
    assert [(layer.name, layer.flops) for layer in model.layers] == [("L1", 1), ("L2", 2000)]
    assert flows(model) == [
        (None, ("L1",), 4, False),
        ("L1", ("L2",), 3000, False),
        ("L2", (), 0, True),
    ]


def test_from_matrices_makes_one_tensor_for_each_edge():
    model = pt.Model.from_matrices(np.array([1, 2, 1]), np.array([[0, 5, 5], [0, 0, 0], [0, 0, 0]]))
    assert flows(model) == [("L1", ("L2",), 5, False), ("L1", ("L3",), 5, False)]


def test_networkx_round_trip():
    graph = nx.DiGraph()
    graph.add_nodes_from([("a", {"flops": 1}), ("b", {"flops": 2}), ("c", {"flops": 3})])
    graph.add_edges_from([("a", "b", {"bytes": 4}), ("a", "c", {"bytes": 5})])
    model = pt.Model.from_networkx(graph)
    assert flows(model) == [("a", ("b",), 4, False), ("a", ("c",), 5, False)]
    assert dict(model.to_networkx().nodes(data="flops")) == {"a": 1, "b": 2, "c": 3}
    assert pt.Model.from_networkx(model.to_networkx()) == model


def test_with_times_merges_profiles():
    def profiled(**seconds):
        return pt.Model([pt.Layer("a", 1, seconds=seconds)], [])

    assert profiled(cpu=1, gpu=2).with_times(profiled(gpu=3)) == profiled(cpu=1, gpu=3)
    with pytest.raises(pt.InputError, match="same model"):
        profiled(cpu=1).with_times(pt.Model.chain([1], []))


def unweighted_edge():
    graph = nx.DiGraph([("a", "b")])
    nx.set_node_attributes(graph, 1, "flops")
    return graph


CONV = pt.Layer("conv", 1)
BAD_MODELS = {
    "at least one layer": lambda: pt.Model([], []),
    "repeated.*conv": lambda: pt.Model([CONV, CONV], []),
    "repeated.*image": lambda: pt.Model([CONV], [pt.Tensor("image", 1, None, ["conv"])] * 2),
    "image.*cnov.*conv": lambda: pt.Model([CONV], [pt.Tensor("image", 1, None, ["cnov"])]),
    "scores.*head": lambda: pt.Model([CONV], [pt.Tensor("scores", 1, "head", [], output=True)]),
    "cycle.*'a'": lambda: graph_model("a", "aa"),
    r"layers\[1\].*Layer": lambda: pt.Model([CONV, "relu"], []),
    "name.*empty": lambda: pt.Layer("", 1),
    "name.*text": lambda: pt.Layer(7, 1),
    "consumers.*list": lambda: pt.Tensor("t", 1, None, "conv"),
    "constant.*producer": lambda: pt.Tensor("t", 1, "conv", [], constant=True),
    "needs 1 size": lambda: pt.Model.chain([1, 1], [1, 1]),
    "L2.*flops.*NaN": lambda: pt.Model.chain([1, math.nan], [1]),
    "S.*2 × 2": lambda: pt.Model.from_matrices([1, 1], [[0, 1]]),
    r"S\[0\]\[1\].*negative": lambda: pt.Model.from_matrices([1, 1], [[0, -1], [0, 0]]),
    "cycle.*L2": lambda: pt.Model.from_matrices([1, 1], [[0, 1], [1, 0]]),
    "directed": lambda: pt.Model.from_networkx(nx.path_graph(2)),
    "'a'.*flops": lambda: pt.Model.from_networkx(nx.DiGraph([("a", "b")])),
    "'a'.*'b'.*bytes": lambda: pt.Model.from_networkx(unweighted_edge()),
}


@pytest.mark.parametrize("message", BAD_MODELS)
def test_a_bad_model_names_the_place_and_the_cause(message):
    with pytest.raises(pt.InputError, match=message):
        BAD_MODELS[message]()


def test_a_model_cannot_be_changed():
    model = pt.Model([pt.Layer("a", seconds={"gpu": 1})], [pt.Tensor("t", 1, None, ["a"])])
    for part in (model, model.layers[0], model.tensors[0]):
        with pytest.raises(AttributeError):
            part.name = "other"
    with pytest.raises(TypeError):
        model.layers[0].seconds["gpu"] = 2


def test_a_model_keeps_no_reference_to_its_arguments():
    seconds, consumers = {"gpu": 1}, ["a"]
    layers, tensors = [pt.Layer("a", seconds=seconds)], [pt.Tensor("t", 1, None, consumers)]
    model = pt.Model(layers, tensors)
    for argument in (seconds, consumers, layers, tensors):
        argument.clear()
    assert (model.layers[0].seconds, model.tensors[0].consumers) == ({"gpu": 1}, ("a",))


def test_equality_is_by_value():
    model = pt.Model.chain([1, 2], [1000])
    assert len({model, pt.Model.chain([1.0, 2.0], ["1 kB"])}) == 1
    assert model != pt.Model.chain([1, 3], [1000])
    assert model != pt.Model.chain([1, 2], [1001])


def test_a_model_survives_pickling():
    model = pt.Model([pt.Layer("a", seconds={"gpu": 1})], [pt.Tensor("t", 1, None, ["a"])], "tiny")
    assert pickle.loads(pickle.dumps(model)) == model
