import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from helpers import mse, nonlinear, panel, plain, quick, seasonal
from skhess import HessianSearchCV, MLPForecaster, backtest, hessian_traces, make_windows
from skhess.datasets import make_noise
from skhess.estimator.tabular import as_examples
from skhess.network.settings import check_settings
from skhess.network.stack import Stack
from skhess.network.training import train
from skhess.regressor import training_set
from skhess.regressor.ensemble import Ensemble
from skhess.regressor.export import sequential

X, y = make_windows(nonlinear(700), 6)
TRAIN, TEST = (X[:400], y[:400]), (X[400:], y[400:])


@parametrize_with_checks([MLPForecaster(), HessianSearchCV(quick(), {"alpha": [0, 0.1]})])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def error_of(model):
    return mse(TEST[1], model.fit(*TRAIN).predict(TEST[0]))


@pytest.mark.parametrize("early_stopping", ["validation", "curvature"])
def test_networks_beat_a_linear_model_where_they_can(early_stopping):
    assert error_of(MLPForecaster(early_stopping=early_stopping, random_state=0)) < 0.3 * error_of(
        RidgeCV()
    )


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: make_pipeline(StandardScaler(), model),
        lambda model: make_pipeline(StandardScaler().set_output(transform="pandas"), model),
        lambda model: TransformedTargetRegressor(model, transformer=StandardScaler()),
    ],
)
def test_wrapping_costs_little_accuracy(wrap):
    X, y = make_windows(1000 + 50 * seasonal(400) + np.arange(400), 24)
    bare, wrapped = (
        mse(y[300:], model.fit(X[:300], y[:300]).predict(X[300:]))
        for model in (MLPForecaster(random_state=0), wrap(MLPForecaster(random_state=0)))
    )
    assert wrapped < 1.25 * bare


def test_a_trending_series_is_followed_to_any_level():
    X, y = make_windows(make_noise(300, random_state=0).cumsum(), 12)
    model = quick().fit(X, y)
    np.testing.assert_allclose(model.predict(X + 1e4), model.predict(X) + 1e4)


def test_lags_keeps_the_latest_lags_and_every_other_column():
    series = seasonal()
    X, y = make_windows(series, 8, exog=series.shift(12).bfill().rename("old"))
    expected = quick().fit(X.iloc[:, 5:], y).predict(X.iloc[:, 5:])
    np.testing.assert_allclose(quick(lags=3).fit(X, y).predict(X), expected)
    with pytest.raises(ValueError, match="only 8 lags"):
        quick(lags=9).fit(X, y)
    with pytest.raises(ValueError, match=r'set_output\(transform="pandas"\)'):
        make_pipeline(StandardScaler(), quick(lags=3)).fit(X, y)


def test_lags_works_on_nameless_windows_of_one_series():
    expected = quick(lags=3).fit(X, y).predict(X)
    np.testing.assert_allclose(quick(lags=3).fit(X.values, y.values).predict(X.values), expected)
    scaled = make_pipeline(StandardScaler(), quick(lags=3)).fit(X, y)
    assert len(hessian_traces(scaled, X, y).inputs) == 3


def test_shuffled_windows_are_put_back_in_order():
    order = np.random.default_rng(0).permutation(len(X))
    np.testing.assert_array_equal(
        quick().fit(X.iloc[order], y.iloc[order]).predict(X), quick().fit(X, y).predict(X)
    )


def test_no_network_trains_on_a_target_that_it_holds_out(monkeypatch):
    folds = []
    real = training_set.cross_fit
    monkeypatch.setattr(training_set, "cross_fit", lambda *args: folds.extend(real(*args)) or folds)
    X, y = make_windows(seasonal(), 8, horizon=6)
    for data in [(X, y), (X.values, y.values), (StandardScaler().fit_transform(X), y.values)]:
        folds.clear()
        quick(n_networks=5).fit(*data)
        assert sorted(row for _, held in folds for row in held) == list(range(len(X)))
        assert all(not np.isin(y.values[train], y.values[held]).any() for train, held in folds)


def test_fit_with_no_y_says_what_to_call():
    with pytest.raises(ValueError, match="requires y to be passed.*fit_series.*make_windows"):
        quick().fit(seasonal())


@pytest.mark.parametrize(
    ("stopping", "column"), [("validation", "validation_loss"), ("curvature", "expected_error")]
)
def test_stopping_keeps_the_best_weights(stopping, column):
    data = make_windows(nonlinear(120), 6)
    settings = {"hidden_layer_sizes": (64, 64), "learning_rate": 0.01, "early_stopping": stopping}
    model = plain(max_steps=5000, **settings).fit(*data)
    assert 0 < model.n_steps_ == model.history_[column].idxmin() < model.history_.index[-1] < 5000
    shorter = plain(max_steps=model.n_steps_, **settings).fit(*data)
    np.testing.assert_array_equal(shorter.predict(data[0]), model.predict(data[0]))


def test_history_shows_the_penalty_apart_from_the_loss():
    model = plain(alpha=0.01, scaling=None, max_steps=45).fit(*TRAIN)
    squares = sum(
        (p**2).sum().item() for name, p in model.to_torch().named_parameters() if "weight" in name
    )
    assert model.history_.loc[45].to_dict() == pytest.approx(
        {"train_loss": mse(TRAIN[1], model.predict(TRAIN[0])), "penalty": 0.01 * squares}, 1e-5
    )


def test_recorded_curvature_is_that_of_a_shorter_fit_and_changes_nothing():
    data = X[:200], y[:200]
    model, shorter = plain(record_curvature=True).fit(*data), plain(max_steps=20).fit(*data)
    traces, row = hessian_traces(shorter, *data), model.history_.loc[20]
    assert row[["input_trace", "layer1_trace", "layer2_trace"]].tolist() == pytest.approx(
        [traces.input, *traces.layers], 1e-5
    )
    assert row["train_error"] == pytest.approx(mse(data[1], shorter.predict(data[0])), 1e-5)
    assert row["expected_error"] == shorter.curvature_.expected_error
    np.testing.assert_array_equal(model.predict(X), plain().fit(*data).predict(X))


@pytest.mark.parametrize(
    "remedy",
    [{"alpha": 0.01}, {"dropout": 0.5}, {"input_noise": 1}, {"early_stopping": "validation"}],
)
def test_each_remedy_curbs_the_fitting_of_noise(remedy):
    X, y = make_windows(make_noise(500, random_state=0), 8)
    free, curbed = (
        plain(hidden_layer_sizes=(64, 64), max_steps=1000, **changes).fit(X[:100], y[:100])
        for changes in ({}, remedy)
    )
    assert mse(y[100:], curbed.predict(X[100:])) < 0.9 * mse(y[100:], free.predict(X[100:]))
    assert curbed.curvature_.input_trace < free.curvature_.input_trace


@pytest.mark.parametrize("scaling", ["window", "standard", None])
@pytest.mark.parametrize("data", [(X, y), make_windows(panel() / 1e3, 6, horizon=2)])
def test_the_export_predicts_the_same(scaling, data):
    model = quick(lags=4, scaling=scaling).fit(*data)
    inputs = torch.tensor(data[0].values, requires_grad=True)
    exported = model.to_torch()(inputs)
    exported.sum().backward()
    assert inputs.grad[:, 2:].any() and not inputs.grad[:, :2].any()
    np.testing.assert_allclose(
        exported.detach().squeeze(), model.predict(data[0]), rtol=1e-4, atol=1e-5
    )


def test_rows_made_on_demand_train_as_a_table_does(monkeypatch):
    monkeypatch.setattr("skhess.regressor.examples._SAMPLE_ROWS", 100)
    whole = quick().fit_series(nonlinear()).forecast(3)
    monkeypatch.setattr(training_set, "stack_budget", lambda device: 0)
    np.testing.assert_allclose(quick().fit_series(nonlinear()).forecast(3), whole, rtol=1e-5)


@given(st.integers(0, 2**32))
def test_the_seed_alone_decides_the_model(seed):
    def predictions(model):
        return model.set_params(dropout=0.1, input_noise=0.1).fit(X[:60], y[:60]).predict(X[:5])

    used = plain(random_state=seed).fit_series(seasonal(40))
    assert (predictions(used) == predictions(plain(random_state=seed))).all()
    assert (predictions(used) != predictions(plain(random_state=seed + 1))).any()


def test_fits_in_threads_do_not_disturb_each_other():
    def work(seed):
        return (
            quick(random_state=seed, max_steps=300).fit_series(nonlinear(200)).forecast(3).tolist()
        )

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, range(4))) == list(map(work, range(4)))


def test_global_state_is_untouched_and_nothing_is_printed(capfd):
    def state():
        legacy = np.random.get_state()  # noqa: NPY002
        generators = (
            random.getstate(),
            legacy[1].tolist(),
            legacy[2],
            torch.get_rng_state().tolist(),
        )
        return (
            generators,
            torch.get_num_threads(),
            torch.is_grad_enabled(),
            np.geterr(),
            1e-300 * 1e-10,
        )

    before, model = state(), quick(random_state=None, dropout=0.1)
    hessian_traces(model.fit(X, y), X, y, n_eigenvalues=1)
    model.to_torch()
    backtest(HessianSearchCV(model, {"lags": [2, 3]}), seasonal(), 2)
    assert state() == before and capfd.readouterr() == ("", "")


def test_verbose_shows_progress(capfd):
    quick(verbose=True).fit(X, y)
    backtest(quick(), seasonal(), 2, verbose=True)
    HessianSearchCV(quick(), {"lags": [2, 3]}, verbose=True).fit(X, y)
    shown = capfd.readouterr().err
    assert "40/40" in shown and "5/5" in shown and "2/2" in shown


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_a_failed_fit_leaves_the_model_as_it_was(solver):
    model = quick(solver=solver).fit_series(seasonal())
    before = model.forecast(3)
    with pytest.raises(ValueError, match="diverged.*learning_rate"):
        model.set_params(learning_rate=1e3).fit(X, y)
    pd.testing.assert_series_equal(model.forecast(3), before)


def test_an_interrupted_fit_leaves_nothing_behind(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Stack, "advance", interrupt)
    for model in (quick(), HessianSearchCV(quick(), {"lags": [2]})):
        before = dict(vars(model))
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
        assert vars(model) == before


@pytest.mark.parametrize("name", MLPForecaster().get_params())
@pytest.mark.parametrize("value", ["nonsense", -1, np.nan])
def test_an_invalid_parameter_is_named_with_its_legal_values(name, value):
    value = 0 if (name, value) == ("n_jobs", -1) else value
    with pytest.raises(ValueError, match=f"{name}.*(must be|Use 'cpu')"):
        quick(**{name: value}).fit_series(seasonal(30))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_gives_the_cpus_model():
    on_cpu, on_cuda = (
        quick(device=d, dtype="float64", activation="tanh").fit(X, y) for d in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_cuda.predict(X), on_cpu.predict(X), rtol=1e-5)
    assert hessian_traces(on_cuda, X, y).layers == pytest.approx(
        hessian_traces(on_cpu, X, y).layers, 1e-5
    )


def test_networks_that_lost_many_rows_to_validation_are_refitted():
    many = pd.concat({k: nonlinear(30, seed=k) for k in range(60)})
    model = MLPForecaster(3, hidden_layer_sizes=(16,), max_steps=20_000, random_state=0)
    model.fit(*make_windows(many, 3, horizon=6))
    assert model.n_steps_ == min(2 * model.history_["validation_loss"].idxmin(), 20_000) > 0


def test_training_rows_are_put_on_the_device():
    settings = check_settings(quick(device="meta").get_params())
    prepared = training_set.TrainingSet(as_examples(X, X.to_numpy(), y.to_numpy()), settings)
    assert prepared.take(np.arange(3)).is_meta and prepared.folds[0].skip.is_meta


@pytest.mark.parametrize(("found", "expected"), [(None, "cpu"), (torch.device("meta"), "meta")])
def test_the_automatic_device_is_the_accelerator_if_there_is_one(monkeypatch, found, expected):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: found)
    assert check_settings(quick(device="auto").get_params()).device.type == expected


@pytest.mark.parametrize("scaling", ["window", "standard"])
def test_a_constant_forecasts_itself_with_no_linear_skip(scaling):
    assert plain(scaling=scaling).fit_series(np.full(40, 1e-7)).forecast(3).tolist() == [1e-7] * 3


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_a_fit_is_the_same_in_any_autograd_mode(context):
    with context():
        model = quick(activation="gelu").fit(X, y)
        inside = model.predict(X), hessian_traces(model, X, y, n_eigenvalues=1)
    model = quick(activation="gelu").fit(X, y)
    np.testing.assert_array_equal(inside[0], model.predict(X))
    assert inside[1] == hessian_traces(model, X, y, n_eigenvalues=1)


def test_the_networks_output_is_shrunk_by_its_held_out_gain():
    """The factor is t² / (t² + 3), recomputed here from each network's held-out rows."""
    X, y = (part.to_numpy() for part in make_windows(nonlinear(106), 6))
    model = quick(n_networks=5, max_steps=150, scaling=None, dtype="float64").fit(X, y)
    settings = check_settings(model.get_params())
    data = training_set.TrainingSet(as_examples(X, X, y), settings)
    [outcomes] = train([Ensemble(settings, data).run([150], averaged=False)])
    layers = settings.architecture(6, 1).layers(outcomes[150].weights)
    networks = [sequential([a[k].numpy() for a in layers], "relu", bias=True) for k in range(5)]
    outputs = np.array([network(torch.tensor(X)).detach().numpy()[:, 0] for network in networks])
    gains = []
    for (_, held), skip, own in zip(data.splits, data.split_skips, outputs, strict=True):
        residuals = (y - X @ skip[:-1, 0] - skip[-1, 0])[held]
        gains += list(residuals**2 - (residuals - own[held]) ** 2)
    t_squared = np.mean(gains) ** 2 / (np.var(gains) / len(gains))
    shrinkage, linear = t_squared / (t_squared + 3), X @ data.skip[:-1, 0] + data.skip[-1, 0]
    assert 0.05 < shrinkage < 0.95
    np.testing.assert_allclose(model.predict(X), linear + shrinkage * outputs.mean(0))


@pytest.mark.parametrize(
    "change",
    [
        lambda X, y: (X, y.astype("float32")),
        lambda X, y: (X.astype("float32"), y),
        lambda X, y: (X.round(6), y),
        lambda X, y: (X.round(6).to_numpy(), y.to_numpy()),
    ],
)
@pytest.mark.parametrize("lags", [1, 6])
def test_rounding_does_not_change_the_scaling(change, lags):
    X, y = make_windows(1000 + make_noise(300, random_state=0).cumsum(), lags)
    assert quick().fit(*change(X, y)).scaling_ == "window"
    assert quick().fit(*change(X, np.log(y))).scaling_ == "standard"
    assert quick(scaling=None).fit(*change(X, y)).scaling_ is None


def test_torchs_default_device_is_not_followed():
    expected = quick().fit_series(seasonal(60)).forecast(2)
    with torch.device("meta"):
        model = quick().fit_series(seasonal(60))
        assert model.forecast(2).equals(expected) and next(model.to_torch().parameters()).is_cpu
