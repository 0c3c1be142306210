"""Draw the step networks' training rows, and train them."""

from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.stats import t as student_t

from skhess.forecasting.attributes import Attributes
from skhess.forecasting.box_cox import BoxCox
from skhess.forecasting.combination import interpolation
from skhess.forecasting.sampling import Reach, draw_pairs
from skhess.forecasting.state import Filters
from skhess.forecasting.step_networks import LEVELS, StepInputs, StepNetworks
from skhess.forecasting.step_rows import Rows
from skhess.forecasting.structure import Structure
from skhess.network.losses import QuantileLoss
from skhess.network.settings import Settings
from skhess.regressor.ensemble import Fit
from skhess.regressor.examples import Examples
from skhess.regressor.fitting import fit_models
from skhess.regressor.predictor import Predictor
from skhess.series.filters import ratio
from skhess.series.history import History, Origins
from skhess.series.spec import WindowSpec
from skhess.series.splits import cross_fit

#: What "auto" means for the step networks.
STEP_DEFAULTS = {
    "hidden_layer_sizes": (128,),
    "learning_rate": 3e-3,
    "batch_size": 128,
    "input_noise": 0.3,
}
#: The share of rows that are turned upside down. What is learned of a rise then holds for a fall,
#: and a drift that the past happened to have is trusted less. Many series are better evidence.
_MIRRORED_SHARE, _FEW_SERIES = 0.3, 10
#: The errors' first quantiles are those of Student's t, as if this many values had shown them.
_PRIOR_VALUES = 20
#: Rows overlap, so a short series' held-out loss would go on falling as its values are memorised.
_MOST_EPOCHS = 8


class Sample(NamedTuple):
    """Rows with their outcomes."""

    rows: Rows
    #: The outcomes' places in the history.
    places: Origins
    targets: np.ndarray
    #: The outcomes less the baseline.
    errors: np.ndarray


@dataclass(frozen=True)
class StepFit:
    """The trained member, with the record of its training."""

    member: StepNetworks
    fit: Fit
    #: The first position of each held-out block of time, and a member that has not seen it.
    held_out: list[tuple[int, StepNetworks]]


def draw_sample(
    inputs: StepInputs, history: History, reach: Reach, rng: np.random.Generator
) -> Sample:
    origins, steps = draw_pairs(history, reach, rng)
    indexes, parts = zip(*inputs.rows(history, origins, steps[:, None]), strict=True)
    pair, _, targets = map(np.concatenate, zip(*indexes, strict=True))
    places = Origins(origins.series, origins.rows + steps - 1).take(pair)
    rows = Rows.join(parts)
    return Sample(rows, places, targets, history.targets[places.rows, targets] - rows.baseline)


def step_table(
    inputs: StepInputs, history: History, horizon: int
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return the named columns and the targets of a fixed sample of a transformed history."""
    reach = Reach.choose(history, inputs.seasons, horizon)
    sample = draw_sample(inputs, history, reach, np.random.default_rng(0))
    return inputs.columns(sample.rows), ratio(sample.errors, inputs.unit(sample.rows))


def fit_step_networks(
    history: History,
    box_cox: BoxCox,
    structure: Structure,
    reach: Reach,
    settings: Settings,
    *,
    has_floor: bool,
) -> StepFit:
    """Train on a history that the two transforms have been applied to."""
    rng = np.random.default_rng([settings.seed, 2**31])
    filters = Filters.choose(history, structure.evident_seasons, has_floor=has_floor)
    knots = reach.knots()
    inputs = StepInputs(
        filters,
        structure.regressors,
        Attributes.fit(history),
        structure.evident_seasons,
        structure.holidays,
        knots,
        np.ones(len(knots)),
    )
    sample = draw_sample(inputs, history, reach, rng)
    inputs = replace(inputs, sizes=_sizes(sample.rows, sample.errors, knots))
    gaps = _first_gaps(ratio(sample.errors, inputs.unit(sample.rows)), int(history.observed.sum()))
    rows, errors = sample.rows, sample.errors
    unit, columns = inputs.unit(rows), inputs.columns(rows)

    times = history.positions(sample.places)
    level = rows.baseline + history.explained[sample.places.rows, sample.targets]
    cost = unit * box_cox.slope(level, history.numbers[sample.places.series], sample.targets)
    lines = sample.places.series * history.n_targets + sample.targets
    chosen = _resample(np.argsort(times, kind="stable"), _weights(cost, lines))
    X, times = np.array(list(columns.values())).T[chosen], times[chosen]
    y = ratio(errors, unit)[chosen].clip(-1e3, 1e3)
    mean, deviation = X.mean(0), np.maximum(X.std(0), 0.5)
    symmetric = rows.conditions.get("zeros", 0 * unit)[chosen] < 0.1
    share = _MIRRORED_SHARE / max(1, len(history.lengths) / _FEW_SERIES)
    sign = np.where(symmetric & (rng.random(len(y)) < share), -1, 1)
    X[:, : len(rows.changes)] *= sign[:, None]
    X = (X - mean) / deviation

    examples = Examples(
        lambda which: (X[which], (y * sign)[which, None]),
        times,
        WindowSpec(list(columns), ["error"]),
    )
    own = replace(
        settings, loss=QuantileLoss(LEVELS, gaps), lags=None, linear_skip=False, scaling=None
    )
    if settings.early_stopping == "validation":
        most = ceil(_MOST_EPOCHS * len(y) / settings.batch_rows(len(y)))
        own = replace(own, max_steps=min(settings.max_steps, max(most, 100)))
    fit, blocks = _train(own, examples)

    def member(predictor: Predictor) -> StepNetworks:
        scaler = replace(predictor.scaler, offset=mean, scale=deviation)
        return StepNetworks(inputs, replace(predictor, scaler=scaler), gaps)

    whole = member(fit.predictor)
    twins = [(int(times[block.start]), member(network)) for block, network in blocks]
    return StepFit(whole, replace(fit, predictor=whole.predictor), twins)


def _train(settings: Settings, examples: Examples) -> tuple[Fit, list[tuple[range, Predictor]]]:
    """Return the fit, and networks that held blocks out: its own, or else one more."""
    jobs = [(settings, examples)]
    extra = [] if settings.early_stopping == "validation" else cross_fit(examples.times, 1, 1)
    for train, _ in extra:
        earlier = Examples(examples.take, examples.times[: len(train)], examples.spec)
        jobs.append((replace(settings, record_curvature=False), earlier))
    fits = []
    for fit in fit_models(jobs):
        if isinstance(fit, ValueError):
            raise fit
        fits.append(fit)
    blocks = [(block, twin.predictor) for (_, block), twin in zip(extra, fits[1:], strict=True)]
    return fits[0], blocks or fits[0].held_out


def _sizes(rows: Rows, errors: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return the mean scaled error at each knot. One with no rows grows as a random walk would."""
    code = interpolation(rows.steps, knots)
    sizes = ratio(code @ np.abs(ratio(errors, rows.scale)).clip(max=50), code.sum(1))
    for k in np.flatnonzero(sizes == 0):
        sizes[k] = sizes[k - 1] * np.sqrt(knots[k] / knots[k - 1]) if k else 1
    return np.maximum(sizes, 1e-3)


def _weights(cost: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Weigh rows by the root of what a unit of error costs, against their series' usual cost."""
    usual = ratio(np.bincount(lines, cost), np.bincount(lines))[lines]
    return np.sqrt(np.where(usual > 0, ratio(cost, usual), 1).clip(0.05, 5))


def _resample(order: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Repeat and drop rows in proportion to their weights, keeping their order."""
    edges = np.cumsum(weights[order]) / weights.mean()
    return order[np.searchsorted(edges[:-1], np.arange(len(order)) + 0.5)]


def _first_gaps(errors: np.ndarray, n_values: int) -> tuple[float, ...]:
    prior = np.diff(student_t.ppf(LEVELS, df=4))
    gaps = (n_values * np.diff(np.quantile(errors, LEVELS)) + _PRIOR_VALUES * prior) / (
        n_values + _PRIOR_VALUES
    )
    return tuple(np.maximum(gaps, 0.02 * prior).tolist())
