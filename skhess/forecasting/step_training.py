"""Draw the step networks' training rows, and train them."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import t as student_t

from skhess._utils.sampling import evenly_spaced
from skhess.forecasting.attributes import Attributes
from skhess.forecasting.box_cox import BoxCox
from skhess.forecasting.combination import interpolation
from skhess.forecasting.outliers import episode_weights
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

#: The networks grow with the values of a panel, of which each series counts for at most so many.
_VALUES_OF_A_SERIES, _VALUES_OF_A_SMALL_FIT = 1000, 10_000
#: The share of rows that are turned upside down. What is learned of a rise then holds for a fall,
#: and a drift that the past happened to have is trusted less. Many series are better evidence.
_MIRRORED_SHARE, _FEW_SERIES = 0.3, 10
#: The errors' first quantiles are those of Student's t, as if this many values had shown them.
_PRIOR_VALUES = 20
#: Rows overlap, so a short series' held-out loss would go on falling as its values are memorised.
_MOST_EPOCHS = 8
_LARGEST_ERROR = 1000
_ROWS_FOR_CURVATURE = 4096
#: Runs are short, so checkpoints as on windows would cost as much as the training.
_CHECK_EVERY, _ROWS_SCORED = 25, 3000


def step_defaults(history: History) -> dict[str, Any]:
    """Return what "auto" means for the step networks: more for more series, up to tenfold."""
    n_values = np.minimum(history.lengths, _VALUES_OF_A_SERIES).sum() * history.n_targets
    size = float(np.clip(n_values / _VALUES_OF_A_SMALL_FIT, 1, 10))
    return {
        "hidden_layer_sizes": (round(40 * size**0.5),),
        "learning_rate": 0.01 / size**0.5,
        "batch_size": 128,
        "max_steps": round(200 * size),
    }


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

    def held_out_paths(self, history: History, origins: Origins, steps: np.ndarray) -> np.ndarray:
        """Forecast each value by the network that held its time out; NaN if none did."""
        shape = len(origins.rows), len(steps)
        paths = np.full((*shape, history.n_targets, 1 + len(LEVELS)), np.nan)
        times = history.positions(origins)[:, None] + steps - 1
        blocks = np.searchsorted([start for start, _ in self.held_out], times, side="right") - 1
        for index, rows in self.member.inputs.rows(history, origins, np.broadcast_to(steps, shape)):
            for block, (_, twin) in enumerate(self.held_out):
                own = np.flatnonzero(blocks[index[:2]] == block)
                if len(own):
                    paths[tuple(each[own] for each in index)] = twin.values(rows.take(own))
        return paths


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
    kept = evenly_spaced(len(sample.errors), _ROWS_FOR_CURVATURE)
    rows = sample.rows.take(kept)
    return inputs.columns(rows), ratio(sample.errors[kept], inputs.unit(rows))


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
    rng, knots = np.random.default_rng([settings.seed, 2**31]), reach.knots()
    inputs = StepInputs(
        Filters.choose(history, structure.evident_seasons, has_floor=has_floor),
        structure.regressors,
        Attributes.fit(history),
        structure.evident_seasons,
        structure.holidays,
        knots,
        sizes=np.ones(len(knots)),
    )
    sample = draw_sample(inputs, history, reach, rng)
    times = history.positions(sample.places)
    taming = episode_weights(ratio(sample.errors, sample.rows.scale), times)
    inputs = replace(inputs, sizes=_sizes(sample.rows, taming * sample.errors, knots))
    weights = _weights(sample, inputs, history, box_cox)
    chosen = _resample(np.argsort(times, kind="stable"), weights)
    rows, times = sample.rows.take(chosen), times[chosen]

    columns = inputs.columns(rows)
    X = np.array(list(columns.values())).T
    y = ratio(sample.errors[chosen], inputs.unit(rows)).clip(-_LARGEST_ERROR, _LARGEST_ERROR)
    mean, deviation = X.mean(0), np.maximum(X.std(0), 0.5)
    reversible = rows.conditions.get("zeros", np.zeros(len(y))) < 0.1  # a floor has no mirror image
    share = _MIRRORED_SHARE / max(1, len(history.lengths) / _FEW_SERIES)
    mirrored = reversible & (rng.random(len(y)) < share)
    X[mirrored, : len(rows.changes)] *= -1
    y[mirrored] *= -1
    X = (X - mean) / deviation
    gaps = _first_gaps(taming[chosen] * y, int(history.observed.sum()))

    spec = WindowSpec(list(columns), ["error"])
    examples = Examples(lambda which: (X[which], y[which, None]), times, spec)
    fit, blocks = _train(_step_settings(settings, gaps, len(y)), examples)

    def member(predictor: Predictor) -> StepNetworks:
        scaler = replace(predictor.scaler, offset=mean, scale=deviation)
        return StepNetworks(inputs, replace(predictor, scaler=scaler), gaps)

    whole = member(fit.predictor)
    twins = [(int(times[block.start]), member(network)) for block, network in blocks]
    return StepFit(whole, replace(fit, predictor=whole.predictor), twins)


def _step_settings(settings: Settings, gaps: tuple[float, ...], n_rows: int) -> Settings:
    steps = settings.max_steps
    if settings.early_stopping == "validation":
        steps = min(steps, max(ceil(_MOST_EPOCHS * n_rows / settings.batch_rows(n_rows)), 100))
    plain = replace(settings, lags=None, linear_skip=False, scaling=None)
    loss = QuantileLoss(LEVELS, gaps)
    return replace(
        plain, loss=loss, max_steps=steps, check_every=_CHECK_EVERY, rows_scored=_ROWS_SCORED
    )


def _train(settings: Settings, examples: Examples) -> tuple[Fit, list[tuple[range, Predictor]]]:
    """Return the fit, and networks that held blocks out: its own, or else one more."""
    jobs = [(settings, examples)]
    extra = [] if settings.early_stopping == "validation" else cross_fit(examples.times, 1, 1)
    for train, _ in extra:
        earlier = Examples(examples.take, examples.times[: len(train)], examples.spec)
        jobs.append((replace(settings, record_curvature=False, eigenvalue_interval=None), earlier))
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


def _weights(sample: Sample, inputs: StepInputs, history: History, box_cox: BoxCox) -> np.ndarray:
    """Weigh rows by the root of what a unit of error costs, against their series' usual cost."""
    rows, places, targets, _ = sample
    level = rows.baseline + history.explained[places.rows, targets]
    cost = inputs.unit(rows) * box_cox.slope(level, history.numbers[places.series], targets)
    lines = places.series * history.n_targets + targets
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
