"""HTML, plots and progress bars."""

from functools import cache
from html.parser import HTMLParser
from itertools import combinations

import pytest
from matplotlib import pyplot
from matplotlib.text import Text

import partitioner as pt

HOSTILE = "<b x=1>$\\x{$&\x1b"
KINDS = ["model", "network", "plan", "simulation", "comparison", "sweep", "region"]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@cache
def results(layers, devices, prefix=""):
    work = [(1 + i % 7) * 1e8 * (layers > 1) for i in range(layers)]
    chain = pt.Model.chain(work, [(1 + i % 5) * 1e5 for i in range(layers - 1)])
    model = pt.Model(
        [pt.Layer(prefix + x.name, x.flops, op=prefix) for x in chain.layers],
        [
            pt.Tensor(t.name, t.bytes, prefix + t.producer, [prefix + t.consumers[0]])
            for t in chain.tensors
        ],
        prefix,
    )
    network = pt.Network([pt.Device(f"{prefix}d{i}", 1e10) for i in range(devices)], "1 Gbit/s")
    plan = pt.solve(model, network, gap=0.05)
    return {
        "model": model,
        "network": network,
        "plan": plan,
        "simulation": pt.simulate(plan, frames=20),
        "comparison": pt.compare(model, network, gap=0.05),
        "sweep": pt.sweep(model, network, bandwidth=[1e5, 1e7], max_splits=[0, 1]),
        "region": pt.acceleration_region(model, devices=2, gap=0.05, reuse=False),
    }


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.names = set()
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.names.add(tag)


@pytest.mark.parametrize("kind", KINDS)
def test_names_stay_text(kind):
    result = results(6, 2, HOSTILE)[kind]
    assert "b" not in Tags(result._repr_html_()).names
    assert "&lt;b x=1&gt;" in result._repr_html_()
    assert "\x1b" not in repr(result)
    result.plot().figure.canvas.draw()  # the name is no valid mathematics, and would raise


@pytest.mark.parametrize("kind", KINDS)
def test_html_is_short_and_sets_no_text_colour(kind):
    html = results(1000, 10)[kind]._repr_html_()
    assert len(html) < 30_000
    assert html.count("color:") == html.count("color:inherit")


@pytest.mark.parametrize("size", [(1, 1), (40, 3), (1000, 10)])
@pytest.mark.parametrize("kind", KINDS)
def test_plots_have_units_and_no_overlapping_labels(kind, size):
    figure = results(*size)[kind].plot().figure
    figure.canvas.draw()
    for ax in figure.axes:
        assert "(" in ax.get_xlabel() + ax.get_ylabel() or kind == "network"
        labels = [ax.title, *ax.texts]
        boxes = [Text.get_window_extent(label) for label in labels if label.get_text()]
        assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


@pytest.mark.parametrize("kind", KINDS)
def test_a_plot_draws_in_the_axes_given(kind):
    _, (untouched, ax) = pyplot.subplots(1, 2)
    assert results(40, 3)[kind].plot(ax=ax) is ax
    assert ax.has_data()
    assert not untouched.has_data()


def test_a_bar_shows_when_asked_for_and_not_otherwise(capsys):
    model, network = pt.zoo.load("vgg16"), pt.Network.uniform(2, 1e9, 1e9)
    pt.solve(model, network)
    assert capsys.readouterr().err == ""
    pt.sweep(model, network, max_splits=[1], progress=True)
    assert "sweep" in capsys.readouterr().err
