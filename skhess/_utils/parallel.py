"""Run batches of work through joblib, whose backend may be threads, processes or a cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from math import ceil
from typing import Any, TypeVar

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from skhess._utils.sampling import chunks

Item = TypeVar("Item")
Result = TypeVar("Result")

_TASKS_PER_WORKER = 4


def progress_bar(total: int, unit: str) -> Any:
    from tqdm.auto import tqdm  # importing it warns in a notebook that has no widgets

    return tqdm(total=total, unit=unit)


def run_tasks(
    work: Callable[[list[Item]], list[Result]],
    tasks: Sequence[list[Item]],
    n_jobs: int | None,
    unit: str | None,
    prefer: str | None = None,
) -> Iterator[list[Result]]:
    """Yield each task's results, in order. Given the items' `unit`, show a progress bar."""
    bar = None if unit is None else progress_bar(sum(map(len, tasks)), unit)
    streams = get_active_backend()[0].supports_return_generator
    parallel = Parallel(n_jobs, return_as="generator" if streams else "list", prefer=prefer)
    for part in parallel(delayed(work)(task) for task in tasks):
        yield part
        if bar is not None:
            bar.update(len(part))
    if bar is not None:
        bar.close()


def map_in_threads(
    work: Callable[[Item], Result], items: list[Item], n_jobs: int | None
) -> Iterable[Result]:
    """Share out items whose work is NumPy's, among threads unless another backend is chosen."""
    if len(items) < 2:
        return map(work, items)
    size = ceil(len(items) / (_TASKS_PER_WORKER * effective_n_jobs(n_jobs)))
    tasks = [items[part] for part in chunks(len(items), size)]
    return chain.from_iterable(run_tasks(partial(_each, work), tasks, n_jobs, None, "threads"))


def _each(work: Callable[[Item], Result], items: list[Item]) -> list[Result]:
    return list(map(work, items))
