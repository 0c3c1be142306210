"""Run batches of work through joblib, whose backend may be threads, processes or a cluster."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")


def run_tasks(
    work: Callable[[list[Item]], list[Result]],
    tasks: Sequence[list[Item]],
    n_jobs: int | None,
    unit: str | None,
) -> Iterator[list[Result]]:
    """Yield each task's results, in order. Given the items' `unit`, show a progress bar."""
    bar = None if unit is None else tqdm(total=sum(map(len, tasks)), unit=unit)
    for part in Parallel(n_jobs, return_as="generator")(delayed(work)(task) for task in tasks):
        yield part
        if bar is not None:
            bar.update(len(part))
    if bar is not None:
        bar.close()
