"""The training loop: group runs into stacks, and step each stack from checkpoint to checkpoint."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from skhess._utils.parallel import progress_bar
from skhess._utils.sampling import chunks
from skhess.network.batches import INITIAL_WEIGHTS, BatchSampler
from skhess.network.hardware import fast_arithmetic, stack_budget
from skhess.network.run import Run, network_bytes
from skhess.network.stack import Stack
from skhess.network.stopping import EarlyStopping, Outcome, next_checkpoint

Outcomes = dict[int, Outcome | ValueError]


def train(runs: Sequence[Run]) -> list[Outcomes]:
    """Return each run's outcome for each of its lengths. One that diverged is an error."""
    outcomes: dict[int, Outcomes] = {}
    with fast_arithmetic():
        for numbers in _stacks(runs):
            outcomes.update(zip(numbers, _train_stack([runs[n] for n in numbers]), strict=True))
    return [outcomes[n] for n in range(len(runs))]


def initial_weights(run: Run) -> Tensor:
    drawn = [
        run.architecture.draw(run.generator(k, INITIAL_WEIGHTS), zero_output=run.fits_residual)
        for k in range(len(run.folds))
    ]
    return torch.cat(drawn).to(run.settings.device, run.settings.dtype)


def _stacks(runs: Sequence[Run]) -> Iterator[list[int]]:
    """Yield the numbers of the runs that can share a stack, as many at a time as fit its budget."""
    groups = defaultdict(list)
    for number, run in enumerate(runs):
        groups[run.stack_key].append(number)
    for numbers in groups.values():
        group = [runs[n] for n in numbers]
        settings, architecture = group[0].settings, group[0].architecture
        n_rows = max(len(fold.train_rows) for run in group for fold in run.folds)
        n_networks = max(len(run.folds) for run in group)
        run_bytes = n_networks * network_bytes(settings, architecture, n_rows)
        numbers.sort(key=lambda n: runs[n].settings.learning_rate)  # equal rates share an update
        for part in chunks(len(numbers), stack_budget(settings.device) // run_bytes):
            yield numbers[part]


def _train_stack(runs: list[Run]) -> list[Outcomes]:
    initial = [initial_weights(run) for run in runs]
    stoppers = [EarlyStopping(run, weights) for run, weights in zip(runs, initial, strict=True)]
    samplers = [BatchSampler(run, k) for run in runs for k in range(len(run.folds))]
    stack = Stack(samplers, torch.cat(initial))

    verbose = any(run.settings.verbose for run in runs)
    bar = progress_bar(max(max(run.lengths) for run in runs), "step") if verbose else None
    active, step, checkpoint = stoppers, 0, 0
    while True:
        start = 0
        unfinished: list[int] = []
        for stopper in active:
            stop = start + len(stopper.run.folds)
            stopper.check(step, stack.weights[start:stop], scheduled=step == checkpoint)
            if stopper.pending:
                unfinished.extend(range(start, stop))
            start = stop
        active = [stopper for stopper in active if stopper.pending]
        if not active:
            break
        if len(unfinished) < start:
            stack.keep(unfinished)
        if step == checkpoint:
            checkpoint = next_checkpoint(step, runs[0].settings.check_every)
        steps = min(checkpoint, *(stopper.next_stop(step) for stopper in active)) - step
        stack.advance(steps)
        step += steps
        if bar is not None:
            bar.update(steps)
    if bar is not None:
        bar.close()
    return [stopper.outcomes for stopper in stoppers]
