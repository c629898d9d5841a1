"""Very long models: the period beside the ideal one, the time beside its limit, and peak memory."""

import resource
from concurrent.futures import ProcessPoolExecutor
from time import perf_counter

import partitioner as pt
from tests.benchmarks.generated import ideal_period, long_model, mixed_network
from tests.benchmarks.report import markdown_table

CASES = [(2000, 8, 5), (20_000, 8, 5), (2000, 64, 5), (20_000, 64, 1), (7000, 256, 1)]
CASES += [(100_000, 20, 1)]


def row(layers, devices, limit):
    model, network = long_model(layers), mixed_network(devices)
    start = perf_counter()
    plan = pt.solve(model, network, time_limit=limit, progress=False)
    seconds = perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts KiB
    excess = plan.period / ideal_period(model, network) - 1
    return [
        f"{layers:,}",
        devices,
        f"{excess:.2%}",
        plan.status,
        f"{seconds:.2f} of {limit}",
        f"{peak:.0f}",
    ]


def main():
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh_processes:
        rows = list(fresh_processes.map(row, *zip(*CASES, strict=True)))
    header = ["Layers", "Devices", "Above the ideal period", "Status", "Seconds", "Peak MiB"]
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main()
