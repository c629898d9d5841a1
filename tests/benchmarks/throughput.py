"""Time solve() beside OR-Tools CP-SAT and the paper's layer-by-layer search.

Prints a Markdown row a case, then a summary a suite. A speed-up is the geometric mean of the
baseline's seconds over ours, with its time-outs counted as their limit. Exits with status 1 if any
period lies below a proved bound.
"""

import argparse
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from tests.benchmarks import report
from tests.benchmarks.cases import folder_cases, zoo_cases
from tests.benchmarks.measure import BASELINES, contradictions, measure


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    available = folder_cases(args.cases) if args.cases else zoo_cases()
    cases = [case for case in available if args.suite in (None, case.suite)]
    cases = [case for case in cases if args.match in case.name]
    if not cases:
        suites = ", ".join(sorted({case.suite for case in available}))
        parser.error(f"no case fits --suite and --match (the suites are {suites})")

    print(report.case_header(args.baselines))
    results = []
    for case in cases:
        results.append(measure(case, args.time_limit, args.baselines, args.baseline_limit))
        print(report.case_row(results[-1]), flush=True)
    print(f"\n{report.summary(results, args.baselines)}", flush=True)

    faults = [fault for result in results for fault in contradictions(result)]
    for fault in faults:
        print(f"CONTRADICTION in {fault}", file=sys.stderr)
    return 1 if faults else 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m tests.benchmarks.throughput", description=__doc__)
    option = parser.add_argument
    option("--cases", type=_case_folder, help="folder with cases.json and models/ (default: zoo)")
    option("--suite", help="run only this suite, such as small or large")
    option("--match", default="", help="run only the cases whose name contains this")
    option("--time-limit", type=_seconds, default=10.0, help="seconds for solve() (default: 10)")
    option(
        "--baselines",
        type=_baseline_names,
        default=",".join(BASELINES),
        help="comma-separated, or none (default: %(default)s)",
    )
    option("--baseline-limit", type=_seconds, default=10.0, help="seconds for each (default: 10)")
    return parser


def _case_folder(text: str) -> Path:
    if not Path(text, "cases.json").is_file():
        raise argparse.ArgumentTypeError(f"{text} holds no cases.json")
    return Path(text)


def _seconds(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number of seconds")
    return float(text)


def _baseline_names(text: str) -> list[str]:
    names = [] if text == "none" else list(dict.fromkeys(text.split(",")))
    if not BASELINES.keys() >= set(names):
        raise argparse.ArgumentTypeError(f"choose among {', '.join(BASELINES)}, or none")
    if "cp-sat" in names and find_spec("ortools") is None:
        raise argparse.ArgumentTypeError("cp-sat needs OR-Tools: pip install -e '.[benchmark]'")
    return names


if __name__ == "__main__":
    sys.exit(main())
