"""The methods behind `solve()`. Each is a function that improves a `Run`."""

from collections.abc import Callable
from dataclasses import dataclass

from partitioner import checks
from partitioner.errors import InputError, unknown
from partitioner.problem import Problem
from partitioner.solvers import branch_and_bound
from partitioner.solvers.branch_and_bound.measures import period_bound
from partitioner.solvers.run import Run


@dataclass(frozen=True)
class Method:
    name: str
    objective: str
    search: Callable[[Run], None]


_METHODS = {
    method.name: method
    for method in (Method("branch_and_bound", "throughput", branch_and_bound.search),)
}
_AUTO = {"throughput": _METHODS["branch_and_bound"]}


def choose_method(objective: str | None, method: str) -> Method:
    default = checks.lookup(_AUTO, "throughput" if objective is None else objective, "objective")
    if checks.text(method, "method") == "auto":
        return default
    if method not in _METHODS:
        raise unknown("method", method, ["auto", *_METHODS])
    chosen = _METHODS[method]
    if objective not in (None, chosen.objective):
        raise InputError(f"method {method!r} is for {chosen.objective}, not for {objective}")
    return chosen


def quick_bound(problem: Problem, objective: str) -> float:
    """A lower bound that needs no search."""
    return period_bound(problem)
