"""Long tables in each library, a changing range of items, and the tables that come back."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import panel, quick, rolled, seasonal
from skhess import HessianSearchCV, MLPForecaster, backtest, forecast, hessian_traces
from skhess.datasets import make_retail

WEEKS = pd.date_range("2022-01-03", periods=66, freq="W-MON")
ROLES = {"target": "units", "time": "week", "id": "sku", "exog": ["price", "offer"]}
LIBRARIES = {
    pl.DataFrame: pl.from_pandas,
    pa.Table: lambda t: pa.Table.from_pandas(t, preserve_index=False),
}


def shop(seed=0, n_items=4):
    rng, rows = np.random.default_rng(seed), []
    for k in range(n_items):
        price, offer = rng.uniform(2, 3, 66), rng.choice(["none", "flyer"], 66, p=[0.8, 0.2])
        units = (k + 1) * (100 - 20 * price) * (1 + (offer == "flyer")) + rng.normal(size=66)
        item = {"sku": f"A{k}", "week": WEEKS, "units": units, "price": price, "offer": offer}
        rows.append(pd.DataFrame(item | {"brand": "xy"[k % 2], "revenue": units * price}))
    return pd.concat(rows, ignore_index=True)


def split(table, week=60):
    known = table["week"] < WEEKS[week]
    return table[known], table[~known].drop(columns=["units", "revenue"])


def as_pandas(table):
    return table if isinstance(table, pd.DataFrame) else table.to_pandas()


TABLE = shop()
PAST, FUTURE = split(TABLE)


@pytest.mark.parametrize(
    "make", [quick, rolled, lambda: HessianSearchCV(quick(), {"lags": [2, 4]})]
)
def test_a_long_table_equals_its_indexed_form_and_other_columns_are_ignored(make):
    indexed = TABLE.set_index(["sku", "week"])
    y, exog = PAST.set_index(["sku", "week"])["units"], indexed[["price", "offer"]]
    model, twin = make().fit_series(PAST, **ROLES), make().fit_series(y, exog=exog)
    pd.testing.assert_series_equal(model.forecast(6, FUTURE), twin.forecast(6, exog))
    pd.testing.assert_series_equal(forecast(model, PAST, 6, FUTURE), twin.forecast(6, exog))
    new = TABLE[TABLE["week"].between(WEEKS[60], WEEKS[62])]
    twin.update(new.set_index(["sku", "week"])["units"], exog)
    pd.testing.assert_frame_equal(
        model.update(new).forecast_interval(3, exog=FUTURE), twin.forecast_interval(3, exog=exog)
    )
    found, expected = (
        backtest(make(), TABLE, 3, n_origins=1, **ROLES),
        backtest(make(), indexed["units"], 3, n_origins=1, exog=exog),
    )
    pd.testing.assert_frame_equal(found.forecasts, expected.forecasts)


@settings(max_examples=8)
@given(
    st.integers(0, 99),
    st.sampled_from(list(LIBRARIES)),
    st.booleans(),
    st.sampled_from([None, "Asia/Tokyo"]),
)
def test_every_library_gives_the_same_numbers_in_its_own_kind(seed, kind, categorical, zone):
    table = shop(seed).sample(frac=1, random_state=seed)
    table = table.astype({"offer": "category", "sku": "category"}) if categorical else table
    parts = [*split(table, 58), table[table["week"] == WEEKS[58]], table]
    parts = [part.assign(week=part["week"].dt.tz_localize(zone)) for part in parts]

    def results(convert):
        past, future, new, whole = map(convert, parts)
        model = quick().fit_series(past, static=["brand"], **ROLES).update(new)
        replay = backtest(quick(), whole, 2, n_origins=1, coverage=[0.5, 0.9], **ROLES)
        asked = [
            model.forecast_table,
            model.forecast,
            model.forecast_interval,
            model.forecast_quantiles,
            model.explain,
        ]
        return [
            *(method(4, exog=future) for method in asked),
            *replay,
            replay.by_series,
            replay.by_step,
        ]

    for found, expected in zip(results(LIBRARIES[kind]), results(pd.DataFrame), strict=True):
        assert isinstance(found, kind)
        expected = expected.reset_index(
            drop=isinstance(expected.index, pd.RangeIndex) and expected.index.name is None
        )
        for (_, ours), (_, theirs) in zip(as_pandas(found).items(), expected.items(), strict=True):
            assert (
                ours.equals(theirs) if ours.dtype.kind == "f" else ours.tolist() == theirs.tolist()
            )


def test_polars_keys_come_back_in_their_types_so_that_they_join():
    past, future = (
        pl.from_pandas(part).cast({"week": pl.Date, "sku": pl.Categorical})
        for part in (PAST, FUTURE)
    )
    table = quick().fit_series(past.lazy(), **ROLES).forecast_table(6, exog=future)
    assert len(table.join(future, on=["sku", "week"])) == 24


def test_the_forecast_table_is_tidy_and_survives_a_file():
    model = quick().fit_series(PAST, **ROLES)
    table = model.forecast_table(6, [0.8, 0.975], FUTURE)
    assert table.columns.tolist() == [
        "sku",
        "week",
        "forecast",
        "lower_80",
        "upper_80",
        "lower_97.5",
        "upper_97.5",
    ]
    np.testing.assert_array_equal(table["forecast"], model.forecast(6, FUTURE))
    np.testing.assert_allclose(
        table[["lower_80", "upper_80"]], model.forecast_interval(6, 0.8, FUTURE)
    )
    again = pd.read_csv(io.StringIO(table.to_csv(index=False)), parse_dates=["week"])
    pd.testing.assert_frame_equal(again, table, check_dtype=False)


@pytest.mark.parametrize(
    ("y", "keys"),
    [
        (seasonal(60), ["time"]),
        (panel(), ["shop", "month"]),
        (pd.concat({1: panel(), 2: panel()}), ["series_0", "shop", "month"]),
        (pd.DataFrame({"a": seasonal(60), "b": -seasonal(60)}), ["time", "target"]),
    ],
)
def test_any_fit_has_a_forecast_table(y, keys):
    model = quick().fit_series(y)
    table = model.forecast_table(3, None)
    assert table.columns.tolist() == [*keys, "forecast"]
    np.testing.assert_array_equal(table["forecast"], np.ravel(model.forecast(3)))


def test_other_shapes_of_table():
    one, plan = (part[part["sku"] == "A0"] for part in (PAST, FUTURE))
    expected = (
        quick()
        .fit_series(one.set_index("week")["units"], exog=one.set_index("week")["price"])
        .forecast(2, plan.set_index("week"))
    )
    for table, time in [
        (one, "week"),
        (one.set_index("week"), None),
        (one.set_index("week"), "week"),
    ]:
        model = quick().fit_series(table, target="units", time=time, exog="price")
        pd.testing.assert_series_equal(model.forecast(2, plan), expected)
    two_keys = quick().fit_series(
        PAST, target="units", time="week", id=["brand", "sku"], static="brand"
    )
    assert two_keys.forecast(2, series=("y", "A1")).index.droplevel(-1).unique().tolist() == [
        ("y", "A1")
    ]
    weather = pd.DataFrame({"week": WEEKS, "rain": np.arange(66.0) % 5})
    shared = quick().fit_series(PAST, target="units", time="week", id="sku", exog=weather)
    assert len(shared.forecast(6, weather)) == 24
    past = quick().fit_series(PAST, **ROLES | {"exog": None, "past_exog": ["revenue"]})
    assert past.update(TABLE).forecast(1).index[0] == ("A0", WEEKS[-1] + pd.Timedelta(weeks=1))
    assert hessian_traces(past, TABLE).exact


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target": "sales"}, "no column 'sales'.*units"),
        ({"target": None}, "Name its target="),
        ({"time": None}, "time="),
        ({"id": None}, "repeats 2022-01-03.*id="),
        ({"exog": ["price", "units"]}, "'units' is named in target= and in exog="),
        ({"static": ["price"]}, "'price' changes within series 'A0'"),
    ],
)
def test_a_wrong_role_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        quick().fit_series(PAST, **ROLES | changes)


@pytest.mark.parametrize("make", [quick, rolled])
@pytest.mark.parametrize("n_weeks", [1, 3, 30])
def test_a_new_item_is_forecast_at_once_and_leaves_the_others_be(make, n_weeks):
    past, future = split(shop(n_items=9))
    is_new = past["sku"] == "A8"
    model = make().fit_series(past[~is_new], static=["brand"], **ROLES)
    before = model.forecast_table(6, exog=future)
    table = model.update(past[is_new].tail(n_weeks).assign(brand="unseen")).forecast_table(
        6, exog=future
    )
    pd.testing.assert_frame_equal(table[:48], before, rtol=1e-6)
    new, truth = table[48:], shop(n_items=9)["units"][-6:].to_numpy()
    assert (new["sku"] == "A8").all() and new["week"].tolist() == WEEKS[60:].tolist()
    assert (new["lower_80"] < new["upper_80"]).all() or make is rolled
    assert np.abs(new["forecast"] / truth - 1).mean() < (0.15 if make is quick else 0.6)


def test_a_new_item_needs_its_static_columns():
    model = quick().fit_series(PAST, static=["brand"], **ROLES)
    with pytest.raises(ValueError, match="static column 'brand'"):
        model.update(PAST[-3:].assign(sku="new").drop(columns="brand"))
    assert (
        len(model.update(TABLE.drop(columns="brand")[-4:-3]).forecast(1, FUTURE, series="A3")) == 1
    )


def test_an_ended_item_never_blocks_the_others():
    past = PAST[(PAST["sku"] != "A1") | (PAST["week"] < WEEKS[30])]
    model = quick().fit_series(past, **ROLES)
    with pytest.warns(UserWarning, match="1 series ended.*'A1'"):
        found = model.forecast(6, FUTURE)
    assert found.index.unique("sku").tolist() == ["A0", "A2", "A3"]
    pd.testing.assert_series_equal(
        model.forecast(6, FUTURE, series=["A3", "A0"]), found[["A0", "A3"]], rtol=1e-6
    )
    with pytest.raises(ValueError, match="none for 2022-08-01 of series 'A1'"):
        model.forecast(6, FUTURE, series="A1")
    with pytest.raises(ValueError, match="'B9', which is none of the model's ids"):
        model.forecast(6, FUTURE, series=["A0", "B9"])
    assert model.forecast(1, TABLE, series="A1").index[0] == ("A1", WEEKS[30])


@pytest.mark.parametrize("values", [["up", "down"], [1.5, -0.5]])
def test_static_attributes_tell_the_networks_how_a_new_item_will_go(values):
    rng, rows = np.random.default_rng(0), []
    for k in range(120):
        units = 100 * np.exp((0.04 - 0.08 * (k % 2)) * np.arange(10) + rng.normal(0, 0.02, 10))
        rows.append(
            pd.DataFrame({"sku": k, "week": WEEKS[:10], "units": units, "kind": values[k % 2]})
        )
    new = pd.DataFrame({"sku": [200, 201], "week": WEEKS[9], "units": 100.0, "kind": values})
    model = MLPForecaster(random_state=0)
    model.fit_series(
        pd.concat(rows), target="units", time="week", id="sku", static="kind", horizon=4
    )
    up, down = model.update(new).forecast(4, series=[200, 201]).iloc[[3, 7]]
    assert up > 108 and down < 93


def test_the_networks_of_a_small_panel_know_each_series():
    rows = quick().fit_series(panel()).step_inputs(1)
    np.testing.assert_array_equal(rows.filter(like="series id"), np.eye(4))


def test_a_new_item_borrows_the_season_of_its_brand():
    sales = make_retail(random_state=1)
    known, roles = sales["week"] < "2026-09-01", ROLES | {"exog": ["price", "promo"]}
    plan, errors = sales[~known], []
    for static in (None, "brand"):
        model = quick().fit_series(sales[sales["week"] < "2026-07-01"], static=static, **roles)
        found = model.update(sales[known]).forecast(16, plan, series=["A10", "A20", "A30"])
        errors.append((found / plan.set_index(["sku", "week"])["units"] - 1).abs().mean())
    assert errors[1] < 0.7 * errors[0]


def test_a_list_of_labels_beside_a_plain_series_is_still_a_regressor():
    kinds = ["a", "b", "b"] * 20
    y = seasonal(60).to_numpy() + 5 * (np.array(kinds) == "a")
    high, low = quick().fit_series(y, exog=kinds).forecast(2, ["a", "b"])
    assert high - low > 3


def test_a_new_item_that_has_sold_nothing_is_forecast_nothing():
    model = quick().fit_series(PAST, **ROLES).update(PAST[-3:].assign(sku="new", units=0))
    assert model.forecast(6, FUTURE[-6:].assign(sku="new"), series="new").max() < 0.1
