"""Very long models with skips, on many mixed devices with fast links."""

import random

import partitioner as pt


def long_model(layers: int, seed: int = 0) -> pt.Model:
    """Work varies a hundredfold, and one layer in five is also read up to 30 layers later."""
    rng = random.Random(seed)
    names = [f"L{index}" for index in range(layers)]
    tensors = []
    for index, name in enumerate(names[:-1]):
        skip = [names[min(index + rng.randint(2, 30), layers - 1)]] if rng.random() < 0.2 else []
        tensors.append(pt.Tensor(name, 10 ** rng.uniform(4, 6), name, [names[index + 1], *skip]))
    work = [pt.Layer(name, 10 ** rng.uniform(7, 9)) for name in names]
    return pt.Model(work, tensors, f"generated{layers}")


def mixed_network(devices: int, seed: int = 0) -> pt.Network:
    rng = random.Random(seed)
    rates = [rng.uniform(5e9, 50e9) for _ in range(devices)]
    return pt.Network([pt.Device(f"d{i}", rate) for i, rate in enumerate(rates)], "1 Gbit/s")


def ideal_period(model: pt.Model, network: pt.Network) -> float:
    return sum(layer.flops for layer in model.layers) / sum(d.rate for d in network.devices)
