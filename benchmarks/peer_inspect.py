"""Run the workload with inspect-ai."""

from __future__ import annotations

import os
import sys
import tempfile

import inspect_ai
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.log import EvalLog
from inspect_ai.scorer import includes
from inspect_ai.solver import generate
from workload import API_KEY, MODEL, make_parser, questions, verdict


@task
def echo(cases: int) -> Task:
    return Task(
        dataset=[Sample(input=q, target=q) for q in questions(cases)],
        solver=generate(),
        scorer=includes(),
    )


def count_passed(log: EvalLog) -> int:
    """Work the count out from the header, so that no sample is read back."""
    if log.status != "success" or log.results is None:
        return 0
    accuracy = log.results.scores[0].metrics["accuracy"].value
    return round(accuracy * log.results.completed_samples)


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--state", help="keep the logs in this folder")
    parser.add_argument(
        "--default-logging",
        action="store_true",
        help="leave live logging, live scores and the control server on",
    )
    args = parser.parse_args()
    os.environ["BENCH_API_KEY"] = API_KEY
    extras = None if args.default_logging else False
    with tempfile.TemporaryDirectory() as scratch:
        (log,) = inspect_ai.eval(
            # Named by file, so that `inspect eval-retry` can find the task again.
            f"{os.path.relpath(__file__)}@echo",
            task_args={"cases": args.cases},
            model=f"openai-api/bench/{MODEL}",
            model_base_url=args.url,
            epochs=args.attempts,
            max_connections=args.concurrency,
            display="none",
            log_dir=args.state or scratch,
            log_header_only=True,
            log_realtime=extras,
            score_display=extras,
            ctl_server=extras,
        )
    return verdict(count_passed(log), args)


if __name__ == "__main__":
    sys.exit(main())
