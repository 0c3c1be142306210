"""Run batches of work through joblib, whose backend may be threads, processes or a cluster."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

Item = TypeVar("Item")
Result = TypeVar("Result")


def progress_bar(total: int, unit: str) -> Any:
    from tqdm.auto import tqdm  # importing it warns in a notebook that has no widgets

    return tqdm(total=total, unit=unit)


def run_tasks(
    work: Callable[[list[Item]], list[Result]],
    tasks: Sequence[list[Item]],
    n_jobs: int | None,
    unit: str | None,
) -> Iterator[list[Result]]:
    """Yield each task's results, in order. Given the items' `unit`, show a progress bar."""
    bar = None if unit is None else progress_bar(sum(map(len, tasks)), unit)
    streams = get_active_backend()[0].supports_return_generator
    parallel = Parallel(n_jobs, return_as="generator" if streams else "list")
    for part in parallel(delayed(work)(task) for task in tasks):
        yield part
        if bar is not None:
            bar.update(len(part))
    if bar is not None:
        bar.close()
