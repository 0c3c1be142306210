"""Fit many models at once, sharing whatever they have in common."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from skhess.network.hardware import fast_arithmetic
from skhess.network.settings import Settings
from skhess.network.stopping import Outcome
from skhess.network.training import train
from skhess.regressor.ensemble import Ensemble, Fit, require_room
from skhess.regressor.examples import Examples
from skhess.regressor.training_set import TrainingSet

Job = tuple[Settings, Examples]


def fit_models(jobs: Sequence[Job]) -> list[Fit | ValueError]:
    """Fit each job. One that cannot be fitted gives its error and leaves the others be.

    A long horizon can cost a network half its rows, for sharing targets with those it holds out.
    Where such networks are plainly of use, they train again on all rows, for twice the steps.
    """
    fits = _fit_together(jobs, averaged=False)
    to_refit = {k: fit for k, fit in enumerate(fits) if isinstance(fit, Fit) and fit.needs_refit}
    again = []
    for number, fit in to_refit.items():
        settings, examples = jobs[number]
        steps = min(2 * fit.n_steps, settings.max_steps)
        again.append((replace(settings, early_stopping=None, max_steps=steps), examples))
    refits = _fit_together(again, averaged=True)
    for (number, first), second in zip(to_refit.items(), refits, strict=True):
        if isinstance(second, Fit):
            fits[number] = replace(second, history=first.history, held_out=first.held_out)
    return fits


def _fit_together(jobs: Sequence[Job], *, averaged: bool) -> list[Fit | ValueError]:
    sharing = defaultdict(list)  # jobs that differ only in length share a run
    for number, (settings, examples) in enumerate(jobs):
        sharing[replace(settings, max_steps=0), examples].append(number)

    results: dict[int, Fit | ValueError] = {}
    prepared: dict[Hashable, TrainingSet] = {}
    with fast_arithmetic():
        ensembles = []
        for (settings, examples), numbers in sharing.items():
            key = (examples, TrainingSet.key(settings))
            try:
                require_room(settings, examples)
                if key not in prepared:
                    prepared[key] = TrainingSet(examples, settings)
            except ValueError as error:
                results |= dict.fromkeys(numbers, error)
            else:
                lengths = {number: jobs[number][0].max_steps for number in numbers}
                ensembles.append((Ensemble(settings, prepared[key]), lengths))
        runs = [each.run(list(lengths.values()), averaged=averaged) for each, lengths in ensembles]
        for (ensemble, lengths), outcomes in zip(ensembles, train(runs), strict=True):
            for number, length in lengths.items():
                outcome = outcomes[length]
                results[number] = ensemble.fit(outcome) if isinstance(outcome, Outcome) else outcome
    return [results[number] for number in range(len(jobs))]
