"""The training loop: group runs into stacks, and step each stack from checkpoint to checkpoint."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from tqdm.auto import tqdm

from skhess.network.batches import INITIAL_WEIGHTS, Feed
from skhess.network.hardware import fast_arithmetic, stack_budget
from skhess.network.plan import Recipe, Run
from skhess.network.stack import Stack
from skhess.network.stopping import Outcome, Watch, next_checkpoint

Outcomes = dict[int, Outcome | ValueError]


def train(jobs: Sequence[tuple[Recipe, Run]], *, verbose: bool = False) -> list[Outcomes]:
    """Return each run's outcome for each of its lengths. One that diverged is an error."""
    outcomes: dict[int, Outcomes] = {}
    with fast_arithmetic():
        for recipe, numbers in _stacks(jobs):
            watches = _train_stack(recipe, [jobs[n][1] for n in numbers], verbose)
            outcomes |= {n: watch.outcomes for n, watch in zip(numbers, watches, strict=True)}
    return [outcomes[n] for n in range(len(jobs))]


def initial_weights(recipe: Recipe, run: Run) -> Tensor:
    drawn = [
        recipe.architecture.draw(run.generator(k, INITIAL_WEIGHTS), silent=member.skip is not None)
        for k, member in enumerate(run.members)
    ]
    return torch.cat(drawn).to(recipe.device, recipe.dtype)


def _stacks(jobs: Sequence[tuple[Recipe, Run]]) -> Iterator[tuple[Recipe, list[int]]]:
    """Yield the numbers of the jobs that share a recipe, as many at a time as fit the budget."""
    by_recipe = defaultdict(list)
    for number, (recipe, _) in enumerate(jobs):
        by_recipe[recipe].append(number)
    for recipe, numbers in by_recipe.items():
        runs = [jobs[n][1] for n in numbers]
        n_rows = max(len(member.train_rows) for run in runs for member in run.members)
        run_bytes = recipe.network_bytes(n_rows) * max(len(run.members) for run in runs)
        size = max(1, stack_budget(recipe.device) // run_bytes)
        numbers.sort(key=lambda n: jobs[n][1].learning_rate)  # equal rates share an update
        for start in range(0, len(numbers), size):
            yield recipe, numbers[start : start + size]


def _train_stack(recipe: Recipe, runs: list[Run], verbose: bool) -> list[Watch]:
    initial = [initial_weights(recipe, run) for run in runs]
    watches = [Watch(recipe, run, weights) for run, weights in zip(runs, initial, strict=True)]
    feeds = [Feed(recipe, run, k) for run in runs for k in range(len(run.members))]
    stack = Stack(recipe, feeds, torch.cat(initial))

    bar = tqdm(total=max(max(run.lengths) for run in runs), unit="step") if verbose else None
    active, step, checkpoint = watches, 0, 0
    while True:
        start, unfinished = 0, []
        for watch in active:
            stop = start + len(watch.run.members)
            watch.look(step, stack.weights[start:stop], scheduled=step == checkpoint)
            unfinished += list(range(start, stop)) if watch.pending else []
            start = stop
        active = [watch for watch in active if watch.pending]
        if not active:
            break
        if len(unfinished) < start:
            stack.keep(unfinished)
        if step == checkpoint:
            checkpoint = next_checkpoint(step)
        steps = min(checkpoint, *(min(watch.pending) for watch in active)) - step
        stack.advance(steps)
        step += steps
        if bar is not None:
            bar.update(steps)
    if bar is not None:
        bar.close()
    return watches
