"""Runs the solvers on a case, and checks their answers against each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from math import inf
from time import perf_counter

import partitioner as pt
from tests.benchmarks.baseline import Instance, period_of
from tests.benchmarks.cases import Case

# Imported on use, so that only the CP-SAT baseline needs OR-Tools.
BASELINES = {"cp-sat": "tests.benchmarks.cp_sat", "paper": "tests.benchmarks.layer_search"}
GAP = 1e-4
# Recorded bounds may come from solvers that round times to integers.
ROUNDING = 1e-6


@dataclass(frozen=True)
class Run:
    """One solver's attempt. The period is infinite if it found no plan."""

    period: float
    finished: bool
    seconds: float


@dataclass(frozen=True)
class Result:
    case: Case
    ours: Run
    status: str
    lower_bound: float
    gap: float
    baselines: dict[str, Run]


def measure(
    case: Case, time_limit: float, baselines: Sequence[str], baseline_limit: float
) -> Result:
    options = case.options | {"time_limit": time_limit, "gap": GAP, "progress": False}
    start = perf_counter()
    try:
        plan = pt.solve(case.model, case.network, **options)
        period, status, lower_bound, gap = plan.period, plan.status, plan.lower_bound, plan.gap
    except pt.InfeasibleError:
        period, status, lower_bound, gap = inf, "infeasible", inf, 0.0
    except pt.NoPlanError:
        period, status, lower_bound, gap = inf, "no plan", 0.0, 1.0
    ours = Run(period, status in ("optimal", "infeasible"), perf_counter() - start)
    others = {name: run_baseline(name, case, baseline_limit) for name in baselines}
    return Result(case, ours, status, lower_bound, gap, others)


def run_baseline(name: str, case: Case, time_limit: float, gap: float = GAP) -> Run:
    """Run a baseline. A time-out counts as exactly its limit."""
    answer = import_module(BASELINES[name]).search(Instance(case), time_limit, gap)
    period = period_of(case, answer)
    seconds = answer.seconds if answer.finished else time_limit
    return Run(inf if period is None else period, answer.finished, seconds)


def contradictions(result: Result) -> list[str]:
    """List each period that lies below a proved bound: one of the two is a bug."""
    periods = {"our period": result.ours.period, "best_known": result.case.best_known}
    bounds = {"our lower bound": result.lower_bound, "known_bound": result.case.known_bound}
    for name, run in result.baselines.items():
        periods[f"{name}'s period"] = run.period
        if run.finished:
            # Twice the gap leaves room for CP-SAT's integer times.
            bounds[f"{name}'s bound"] = run.period * (1 - 2 * GAP)
    return [
        f"{result.case.name}: {period_name} {period:.9g} is below {bound_name} {bound:.9g}"
        for period_name, period in periods.items()
        for bound_name, bound in bounds.items()
        if period is not None and bound is not None and period < bound * (1 - ROUNDING)
    ]
