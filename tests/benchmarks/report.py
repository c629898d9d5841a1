"""Benchmark results as Markdown."""

from collections.abc import Iterable, Sequence
from math import inf
from statistics import geometric_mean, median

from tests.benchmarks.measure import Result

MISSING = "–"
NEAR_BEST = 1e-3


def markdown_row(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def markdown_table(header: Sequence[str], rows: Iterable[Iterable[object]] = ()) -> str:
    """Format a table. Leave out `rows` to print them one by one with `markdown_row`."""
    return "\n".join(map(markdown_row, [header, ["---"] * len(header), *rows]))


def case_header(baselines: Sequence[str]) -> str:
    header = ["Case", "Period (ms)", "÷ best known", "Status", "Gap", "Seconds"]
    for name in baselines:
        header += [f"{name} period ÷ ours", f"{name} seconds"]
    return markdown_table(header)


def case_row(result: Result) -> str:
    ours = result.ours
    cells = [
        result.case.name,
        MISSING if ours.period == inf else f"{ours.period * 1e3:.3f}",
        _ratio(ours.period, result.case.best_known),
        result.status,
        f"{result.gap:.2%}",
        f"{ours.seconds:.3f}",
    ]
    for run in result.baselines.values():
        seconds = f"{run.seconds:.3f}" if run.finished else f"> {run.seconds:g}"
        cells += [_ratio(run.period, ours.period), seconds]
    return markdown_row(cells)


def summary(results: Sequence[Result], baselines: Sequence[str]) -> str:
    """Format a table with a row for each suite."""
    header = ["Suite", "Cases", f"Within {NEAR_BEST:.1%} of best known", "Proved", "Worst gap"]
    header += ["Median seconds", "Max seconds"]
    for name in baselines:
        header += [f"{name} proved", f"Speed-up over {name}"]
    suites: dict[str, list[Result]] = {}
    for result in results:
        suites.setdefault(result.case.suite, []).append(result)
    rows = [[suite, *_suite_cells(members, baselines)] for suite, members in suites.items()]
    return markdown_table(header, rows)


def _suite_cells(results: Sequence[Result], baselines: Sequence[str]) -> list[object]:
    near_best = [
        result.ours.period <= result.case.best_known * (1 + NEAR_BEST)
        for result in results
        if result.case.best_known is not None
    ]
    seconds = [result.ours.seconds for result in results]
    cells = [
        len(results),
        f"{sum(near_best)} of {len(near_best)}" if near_best else MISSING,
        sum(result.ours.finished for result in results),
        f"{max(result.gap for result in results):.2%}",
        f"{median(seconds):.3f}",
        f"{max(seconds):.3f}",
    ]
    for name in baselines:
        runs = [result.baselines[name] for result in results]
        speedups = [run.seconds / ours for run, ours in zip(runs, seconds, strict=True)]
        cells += [sum(run.finished for run in runs), f"{geometric_mean(speedups):.1f}×"]
    return cells


def _ratio(period: float, reference: float | None) -> str:
    if not reference or inf in (period, reference):
        return MISSING
    return f"{period / reference:.4f}"
