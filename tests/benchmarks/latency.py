"""The latency of each method beside one device, and the time that finding it takes."""

from itertools import product
from time import perf_counter

import partitioner as pt
from tests.benchmarks.report import markdown_table
from tests.graphs import devices, diamonds

METHODS = ("branch_allocation", "single_split", "min_cut", "auto")
RATES = {"4 × 10": (10e9,) * 4, "4, 10, 40": (4e9, 10e9, 40e9)}


def solve(model, network, method):
    return pt.solve(
        model, network, objective="latency", method=method, source="d0", sink="d0", progress=False
    )


def latency_rows():
    for name, rates, bandwidth in product(
        ("googlenet", "inception_v3", "resnet50"), RATES, ("100 Mbit/s", "1 Gbit/s")
    ):
        network = devices(*RATES[rates], bandwidth=bandwidth)
        plans = [solve(pt.zoo.load(name), network, method) for method in METHODS]
        alone = plans[0].latency * plans[0].speedup
        cells = [f"{plan.latency * 1e3:.0f} ({plan.speedup:.2f}×)" for plan in plans]
        bound = f"{plans[-1].lower_bound * 1e3:.0f}"
        yield [name, rates, bandwidth, f"{alone * 1e3:.0f}", *cells, bound]


def timed(model, network, method):
    start = perf_counter()
    solve(model, network, method)
    return perf_counter() - start


def main():
    header = ["Model", "GFLOPS", "Links", "One device", *(f"`{m}`" for m in METHODS), "Bound"]
    print(markdown_table(header, latency_rows()), end="\n\n")

    networks = [devices(*[10e9] * count, bandwidth="1 Gbit/s") for count in (4, 8)]
    rows = [
        [name, *(f"{timed(pt.zoo.load(name), network, 'auto'):.2f}" for network in networks)]
        for name in pt.zoo.names()
    ]
    print(markdown_table(["Seconds for `auto`", "4 devices", "8 devices"], rows), end="\n\n")

    seconds = {n: timed(diamonds(n), networks[0], "branch_allocation") for n in (500, 2000, 8000)}
    rows = [[count, f"{s:.2f}", f"{s / seconds[500]:.1f}×"] for count, s in seconds.items()]
    print(markdown_table(["Stacked diamonds", "Seconds for the patent", "Beside 500"], rows))


if __name__ == "__main__":
    main()
