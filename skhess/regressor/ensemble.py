"""One set of settings on one training set: its run, and the model made from that."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from skhess._utils.limits import require_memory
from skhess._utils.sampling import evenly_spaced
from skhess.curvature.expected_error import CURVATURE_COLUMNS, Curvature, summarise
from skhess.network.run import Run, network_bytes
from skhess.network.settings import Settings
from skhess.network.stopping import Outcome
from skhess.regressor.examples import Examples
from skhess.regressor.predictor import Predictor
from skhess.regressor.scaling import spread
from skhess.regressor.sensitivity import drift_error, predictor_traces, top_eigenvalue
from skhess.regressor.training_set import TrainingSet

_TRAIN_ERROR_ROWS = 2048
_TRACE_ROWS = 256
#: Refit on all rows if validation left under 60% for training and the shrinkage exceeds 0.9.
_REFIT_BELOW_SHARE, _REFIT_ABOVE_SHRINKAGE = 0.6, 0.9


@dataclass(frozen=True)
class Fit:
    """A trained ensemble, with the record of its training."""

    predictor: Predictor
    history: dict[str, np.ndarray]
    n_steps: int
    curvature: Curvature
    #: Each block of held-out rows, with a model that has not seen it.
    held_out: list[tuple[range, Predictor]]
    needs_refit: bool


def require_room(settings: Settings, examples: Examples) -> None:
    architecture = settings.architecture(examples.spec.n_columns, examples.spec.n_outputs)
    n_rows = len(examples)
    require_memory(
        settings.n_networks * (network_bytes(settings, architecture, n_rows) + 12 * n_rows),
        f"Training {settings.n_networks:,} networks of layers {architecture.sizes} on "
        f"batches of {settings.batch_rows(n_rows):,} rows",
        "Lower hidden_layer_sizes, n_networks, batch_size or lags",
    )


class Ensemble:
    """Describes the run that trains the networks, and turns its outcome into a `Fit`."""

    def __init__(self, settings: Settings, data: TrainingSet) -> None:
        self._settings, self._data = settings, data
        self._architecture = settings.architecture(data.n_inputs, data.targets.shape[1])

    def run(self, lengths: list[int], *, averaged: bool) -> Run:
        settings, data = self._settings, self._data
        stop_on = None
        if settings.early_stopping is not None:  # with no rows to hold out, curvature must decide
            stop_on = "validation_loss" if data.splits else "expected_error"
        measured = settings.record_curvature or stop_on == "expected_error"
        return Run(
            settings,
            self._architecture,
            data.take,
            data.folds,
            lengths,
            averaged=averaged or bool(data.splits),
            stop_on=stop_on,
            measure=self._history_columns if measured else None,
            top_eigenvalue=self._top_eigenvalue,
        )

    def fit(self, outcome: Outcome) -> Fit:
        data = self._data
        predictor, curvature = self._assess(
            outcome.weights, outcome.initial_weights, outcome.shrinkage
        )
        history = {
            key: np.array([row.get(key, np.nan) for row in outcome.history])
            for key in outcome.history[0]
        }
        blocks = {
            held: predictor.network(k, data.split_skips[k])
            for k, (_, held) in enumerate(data.splits)
        }
        share = np.mean([len(fold.train_rows) for fold in data.folds]) / len(data.examples)
        needs_refit = bool(
            share < _REFIT_BELOW_SHARE and outcome.shrinkage > _REFIT_ABOVE_SHRINKAGE
        )
        return Fit(predictor, history, outcome.step, curvature, list(blocks.items()), needs_refit)

    def _history_columns(self, weights: Tensor, initial: Tensor) -> dict[str, float]:
        _, curvature = self._assess(weights, initial)
        layers = {f"layer{n}_trace": trace for n, trace in enumerate(curvature.layer_traces, 1)}
        return {name: getattr(curvature, name) for name in CURVATURE_COLUMNS} | layers

    def _layers(self, weights: Tensor, shrinkage: float = 1) -> list[Tensor]:
        """Return the layers with their outputs in standardised units."""
        data, layers = self._data, [layer.clone() for layer in self._architecture.layers(weights)]
        varies = np.asarray(data.targets.any(0))  # a constant is to forecast exactly itself
        layers[-1] *= data.tensor(varies * data.residual_scale * shrinkage)
        return layers

    def _predictor(self, layers: list[Tensor]) -> Predictor:
        settings, data = self._settings, self._data
        return Predictor(
            data.columns,
            data.scaler,
            data.skip,
            [layer.cpu().numpy() for layer in layers],
            settings.activation,
            settings.fit_intercept,
            has_lags=bool(data.examples.spec.series),
        )

    def _assess(
        self, weights: Tensor, initial: Tensor, shrinkage: float = 1
    ) -> tuple[Predictor, Curvature]:
        settings, data, layers = self._settings, self._data, self._layers(weights, shrinkage)
        predictor = self._predictor(layers)
        X, y = data.examples.sample
        point = predictor.first_outputs(y.shape[1])
        rows = evenly_spaced(len(X), _TRAIN_ERROR_ROWS)
        input_spread = 1.0 if settings.scaling else spread(data.inputs[rows])
        train_error = float(np.mean((point.predict(X[rows], as_trained=True) - y[rows]) ** 2))
        rows = evenly_spaced(
            len(X), max(64, _TRACE_ROWS // (y.shape[1] * min(settings.n_networks, 2)))
        )
        traces = predictor_traces(point, X[rows], y[rows], settings.device)
        inputs, layer_traces, slope, slope_squared = (part.cpu().numpy() for part in traces)
        variances = np.maximum(slope_squared - slope**2, 0).mean(0)
        moves = map(torch.sub, layers, self._architecture.layers(initial))
        return predictor, summarise(
            input_trace=float(inputs.sum(1).mean()),
            layer_traces=layer_traces,
            distances=torch.stack([move.square().sum((1, 2)) for move in moves], 1).cpu().numpy(),
            slope_variances=variances * input_spread**2,
            output_spread=1.0 if settings.scaling else float(spread(data.targets).mean()),
            n_rows=len(data.examples),
            train_error=train_error,
            noise_variance=data.examples.noise_variance,
            drift_error=drift_error(point, data.examples),
        )

    def _top_eigenvalue(self, weights: Tensor) -> float:
        X, y = self._data.examples.sample
        point = self._predictor(self._layers(weights)).first_outputs(y.shape[1])
        rows = evenly_spaced(len(X), _TRAIN_ERROR_ROWS)
        return top_eigenvalue(point, X[rows], y[rows], self._settings.device)
