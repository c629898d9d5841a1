"""Models written as short lists of edges."""

import partitioner as pt


def graph(edges, flops=None, sizes=None, inputs=None, outputs=None, weights=None):
    """A model from text such as "a>b>d a>c>d". Each layer makes one tensor, of 1 byte by default.

    `inputs` maps input names to their readers, and is the first layer's by default. Layers that
    nothing reads are outputs, and so are those in `outputs`.
    """
    flops, sizes, weights = flops or {}, sizes or {}, weights or {}
    readers = {}
    for path in edges.split():
        names = path.split(">")
        for name, after in zip(names, [*names[1:], None], strict=True):
            readers.setdefault(name, []).extend([after] if after else [])
    layers = [pt.Layer(x, flops.get(x, 1), weight_bytes=weights.get(x, 0)) for x in readers]
    tensors = [
        pt.Tensor(name, sizes.get(name, 1), None, consumers)
        for name, consumers in (inputs or {"input": [layers[0].name]}).items()
    ]
    tensors += [
        pt.Tensor(f"{x}:out", sizes.get(x, 1), x, after, output=not after or x in (outputs or ()))
        for x, after in readers.items()
    ]
    return pt.Model(layers, tensors)


def one_block(branch_flops, fork_bytes=1, join_bytes=1, **options):
    """A fork, branches b0, b1, … of one layer each, and a join. Fork and join take no time."""
    flops = {f"b{i}": work for i, work in enumerate(branch_flops)}
    edges = " ".join(f"fork>{name}>join" for name in flops)
    sizes = {"fork": fork_bytes, "join": join_bytes, **options.pop("sizes", {})}
    return graph(edges, {**flops, "fork": 0, "join": 0}, sizes, **options)


def diamonds(count):
    return graph(" ".join(f"p{i}>l{i}>p{i + 1} p{i}>r{i}>p{i + 1}" for i in range(count)))


def devices(*rates, bandwidth=1, links=(), memory=None):
    """Devices d0, d1, … `links` gives bandwidths by pair of indices, and `memory` by index."""
    return pt.Network(
        [pt.Device(f"d{i}", rate, memory=(memory or {}).get(i)) for i, rate in enumerate(rates)],
        bandwidth,
        links=[pt.Link((f"d{a}", f"d{b}"), speed) for (a, b), speed in dict(links).items()],
    )
