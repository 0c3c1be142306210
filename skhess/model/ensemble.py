"""One set of settings on one problem: its training run, and the model made from that."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from skhess.curvature.expected_error import CURVATURE_COLUMNS, Curvature, summarise
from skhess.curvature.layerwise import layerwise_traces
from skhess.limits import require_memory
from skhess.model.predictor import Predictor
from skhess.model.problem import Problem
from skhess.model.settings import Settings
from skhess.network.architecture import Architecture
from skhess.network.plan import Recipe, Run
from skhess.network.stopping import Outcome
from skhess.sampling import evenly_spaced
from skhess.table.examples import Examples
from skhess.table.scaling import spread

_TRAIN_ERROR_ROWS = 2048
_TRACE_ROWS = 256
#: Networks that trained on less than this share of the rows, and earned this trust, train again.
_STARVED_SHARE, _FIRM_TRUST = 0.6, 0.9


@dataclass(frozen=True)
class Fit:
    predictor: Predictor
    history: dict[str, np.ndarray]
    n_steps: int
    curvature: Curvature
    #: Each block of held-out rows, with a model that has not seen it.
    held_out: list[tuple[range, Predictor]]
    #: Whether the networks plainly help, but lost many rows to holding others out.
    starved: bool


def _recipe(s: Settings, n_inputs: int, n_outputs: int, *, averaged: bool) -> Recipe:
    sizes = (n_inputs, *s.hidden_layer_sizes, n_outputs)
    architecture = Architecture(sizes, s.activation, s.fit_intercept)
    return Recipe(
        architecture, s.solver, s.momentum, s.loss, s.batch_size, averaged, s.device, s.dtype
    )


def require_room(settings: Settings, examples: Examples) -> None:
    structure = examples.structure
    recipe = _recipe(settings, structure.n_columns, structure.n_outputs, averaged=False)
    require_memory(
        settings.n_networks * (recipe.network_bytes(len(examples)) + 12 * len(examples)),
        f"Training {settings.n_networks:,} networks of layers {recipe.architecture.sizes} on "
        f"batches of {recipe.batch_rows(len(examples)):,} rows",
        "Lower hidden_layer_sizes, n_networks, batch_size or lags",
    )


class Ensemble:
    def __init__(self, settings: Settings, problem: Problem, averaged: bool) -> None:
        self._settings, self._problem = settings, problem
        n_outputs = problem.targets.shape[1]
        self.recipe = _recipe(
            settings, problem.n_inputs, n_outputs, averaged=averaged or bool(problem.folds)
        )

    def run(self, lengths: list[int]) -> Run:
        s, problem = self._settings, self._problem
        stop_on = None
        if s.early_stopping is not None:  # with no rows to hold out, curvature must decide
            stop_on = "validation_loss" if problem.folds else "expected_error"
        measured = s.record_curvature or stop_on == "expected_error"
        return Run(
            problem.take,
            problem.members,
            s.seed,
            s.learning_rate,
            s.alpha,
            s.dropout,
            s.input_noise,
            lengths,
            stop_on,
            self._history_columns if measured else None,
        )

    def fit(self, outcome: Outcome) -> Fit:
        problem = self._problem
        predictor, curvature = self._assess(outcome.weights, outcome.initial_weights, outcome.trust)
        history = {
            key: np.array([row[key] for row in outcome.history]) for key in outcome.history[0]
        }
        blocks = {
            held: predictor.member(k, problem.fold_skips[k])
            for k, (_, held) in enumerate(problem.folds)
        }
        share = np.mean([len(member.train_rows) for member in problem.members]) / len(
            problem.examples
        )
        starved = bool(share < _STARVED_SHARE and outcome.trust > _FIRM_TRUST)
        return Fit(predictor, history, outcome.step, curvature, list(blocks.items()), starved)

    def _history_columns(self, weights: Tensor, initial: Tensor) -> dict[str, float]:
        _, curvature = self._assess(weights, initial)
        layers = {f"layer{n}_trace": trace for n, trace in enumerate(curvature.layer_traces, 1)}
        return {name: getattr(curvature, name) for name in CURVATURE_COLUMNS} | layers

    def _assess(
        self, weights: Tensor, initial: Tensor, trust: float = 1
    ) -> tuple[Predictor, Curvature]:
        s, problem = self._settings, self._problem
        layers = [layer.clone() for layer in self.recipe.architecture.layers(weights)]
        varies = np.asarray(problem.targets.any(0))  # a constant is to forecast exactly itself
        layers[-1] *= problem.tensor(varies * problem.residual_scale * trust)
        has_lags = bool(problem.examples.structure.series)
        arrays = [layer.cpu().numpy() for layer in layers]
        predictor = Predictor(
            problem.columns,
            problem.scaler,
            problem.skip,
            arrays,
            s.activation,
            s.fit_intercept,
            has_lags,
        )

        X, y = problem.examples.sample
        rows = evenly_spaced(len(X), _TRAIN_ERROR_ROWS)
        train_error = float(np.mean((predictor.predict(X[rows], as_trained=True) - y[rows]) ** 2))
        rows = evenly_spaced(len(X), max(64, _TRACE_ROWS // (y.shape[1] * min(s.n_networks, 2))))
        inputs, targets = (problem.tensor(part[rows]) for part in (problem.inputs, problem.targets))
        starts = self.recipe.architecture.layers(initial)
        return predictor, summarise(
            layerwise_traces(predictor.perceptrons(s.device), inputs, targets),
            [layer - start for layer, start in zip(layers, starts, strict=True)],
            n_rows=len(problem.examples),
            train_error=train_error,
            noise_variance=problem.examples.noise_variance,
            input_spread=1.0 if s.scaling else spread(problem.inputs),
            output_spread=1.0 if s.scaling else float(spread(problem.targets).mean()),
        )
