import pickle

import networkx as nx
import numpy as np
import pytest

import partitioner as pt

DEVICES = [pt.Device(name, 1) for name in ("camera", "gateway", "box")]


def trip_seconds(network, sender, receiver):
    """How long 12 bytes take between two devices, delay included."""
    model = pt.Model.chain([0, 0], [12])
    return pt.evaluate(model, network, {"L1": sender, "L2": receiver}).latency


def test_a_devices_kind_defaults_to_its_name():
    assert pt.Device("pi").kind == "pi"
    assert pt.Device("pi", kind="pi5").kind == "pi5"


def test_a_link_holds_both_ways_and_only_for_its_pair():
    network = pt.Network(DEVICES, 1, links=[pt.Link(("gateway", "box"), 4)])
    assert trip_seconds(network, "gateway", "box") == trip_seconds(network, "box", "gateway") == 3
    assert trip_seconds(network, "camera", "box") == 12


@pytest.mark.parametrize(("delay", "seconds"), [(None, 8), (0, 3), (1, 4)])
def test_a_link_takes_the_networks_delay_unless_it_has_its_own(delay, seconds):
    network = pt.Network(DEVICES, 1, links=[pt.Link(("gateway", "box"), 4, delay=delay)], delay=5)
    assert trip_seconds(network, "gateway", "box") == seconds


def test_uniform():
    expected = pt.Network([pt.Device("d0", 2e9), pt.Device("d1", 2e9)], 1e6)
    assert pt.Network.uniform(2, "2 GFLOPS", "8 Mbit/s") == expected


def test_from_matrices_takes_rates_and_bandwidths():
    network = pt.Network.from_matrices([1, 2, 3], np.array([[0, 4, 0], [4, 0, 6], [0, 6, 0]]))
    assert [(d.name, d.rate) for d in network.devices] == [("d0", 1), ("d1", 2), ("d2", 3)]
    assert (trip_seconds(network, "d0", "d1"), trip_seconds(network, "d2", "d1")) == (3, 2)
    with pytest.raises(pt.InfeasibleError):
        trip_seconds(network, "d0", "d2")


def test_from_networkx_has_no_link_where_there_is_no_edge():
    graph = nx.Graph()
    graph.add_nodes_from("abc", rate="1 GFLOPS", memory="1 KiB")
    graph.add_edge("a", "b", bandwidth=4, delay=1)
    network = pt.Network.from_networkx(graph)
    assert network.devices[2] == pt.Device("c", 1e9, memory=1024)
    assert trip_seconds(network, "b", "a") == 4
    with pytest.raises(pt.InfeasibleError):
        trip_seconds(network, "a", "c")


def linked(*pairs, bandwidth=1):
    return pt.Network(DEVICES, bandwidth, links=[pt.Link(pair, 1) for pair in pairs])


BAD_NETWORKS = {
    "at least one device": lambda: pt.Network([], 1),
    "repeated.*camera": lambda: pt.Network([*DEVICES, DEVICES[0]], 1),
    r"devices\[0\].*Device": lambda: pt.Network(["camera"], 1),
    "shared.*yes": lambda: pt.Network(DEVICES, 1, shared="yes"),
    "camera.*rate.*zero": lambda: pt.Device("camera", 0),
    "camera.*copy_bandwidth.*zero": lambda: pt.Device("camera", 1, copy_bandwidth=0),
    "gatway.*gateway": lambda: linked(("gatway", "box")),
    "camera.*box.*repeated": lambda: linked(("box", "camera"), ("camera", "box")),
    "box.*itself": lambda: linked(("box", "box")),
    "two device names": lambda: linked(("camera", "gateway", "box")),
    "no bandwidth.*gateway.*box": lambda: linked(
        ("camera", "gateway"), ("camera", "box"), bandwidth=None
    ),
    "number of devices.*0": lambda: pt.Network.uniform(0, 1, 1),
    "symmetric": lambda: pt.Network.from_matrices([1, 1], [[0, 1], [2, 0]]),
    "theta.*2 × 2": lambda: pt.Network.from_matrices([1, 1], [[0]]),
    "'a'.*'b'.*bandwidth": lambda: pt.Network.from_networkx(nx.Graph([("a", "b")])),
}


@pytest.mark.parametrize("message", BAD_NETWORKS)
def test_a_bad_network_names_the_place_and_the_cause(message):
    with pytest.raises(pt.InputError, match=message):
        BAD_NETWORKS[message]()


def test_a_network_cannot_be_changed():
    devices = list(DEVICES)
    network = pt.Network(devices, 1, links=[pt.Link(("camera", "box"), 2)])
    devices.clear()
    assert network.devices == tuple(DEVICES)
    for part, field in ((network, "delay"), (DEVICES[0], "rate"), (network.links[0], "delay")):
        with pytest.raises(AttributeError):
            setattr(part, field, 5)


def test_equality_is_by_value():
    network = pt.Network(DEVICES, 1000)
    assert len({network, pt.Network(tuple(DEVICES), "8 kbit/s")}) == 1
    assert network != pt.Network(DEVICES, 1001)
    assert network != pt.Network(DEVICES, 1000, shared=True)
    assert network != pt.Network(DEVICES[::-1], 1000)


def test_a_network_survives_pickling():
    network = pt.Network(DEVICES, 1, links=[pt.Link(("gateway", "box"), 4)])
    copy = pickle.loads(pickle.dumps(network))
    assert copy == network
    assert trip_seconds(copy, "gateway", "box") == 3
