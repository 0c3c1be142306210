"""Multi-step backtests on real series, with the peers in the same run.

    python field.py                  # every task and method; writes the manual's tables
    python field.py --ablation       # the default forecaster, with one part changed, or tuned
    python field.py --planning       # the gains from static attributes and from holidays
    python field.py nyc_taxi pbs     # some tasks; prints only

SKHESS_FIELD names a folder with tasks.csv (task, file, horizon, season, regressors, source) and
data/<file>.csv.gz (id, time, y and any regressors). Every third task is kept aside: make design
choices on the others.
"""

import os
import sys
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from common import ROOT, geometric_mean, publish
from field_methods import ABLATIONS, CURVATURE, DECILES, GRID, METHODS, Skhess, chronos

FOLDER = Path(os.environ.get("SKHESS_FIELD", ROOT.parent / "shared" / "field"))
ERRORS = ["sql", "mase", "rmse"]
N_FITS, SEEDS = 3, range(3)
PLANNERS_KNOWLEDGE = {
    "juice_x": ("static store and brand", {"id_parts": ["store", "brand"]}),
    "quebec_births": ('holidays="CA-QC"', {"holidays": "CA-QC"}),
    "madrid_metro": ('holidays="ES-MD"', {"holidays": "ES-MD"}),
}


@dataclass
class Task:
    """A table indexed by (id, time), with y and any regressors known in advance."""

    name: str
    frame: pd.DataFrame
    horizon: int
    season: int
    source: str
    aside: bool

    @property
    def is_panel(self):
        return len(self.frame.index.unique("id")) > 1

    def splits(self):
        """Yield (whether to refit, history, future): 24 of them, or 3 for a panel."""
        ids, times = (self.frame.index.get_level_values(level) for level in ("id", "time"))
        calendar = times.unique().sort_values()
        last = len(calendar) - 1 - self.horizon
        span = min(3 * len(calendar) // 10, 40 * self.horizon, last // 3)
        cutoffs = np.linspace(last - span, last, 3 if self.is_panel else 24).round().astype(int)
        for number, cutoff in enumerate(cutoffs):
            past, end = times <= calendar[cutoff], calendar[cutoff + self.horizon]
            counts = self.frame["y"][past].groupby("id").count()
            alive = ids.isin(counts.index[counts >= 3]) & ids.isin(ids[times == end])
            refit = number % (len(cutoffs) // N_FITS) == 0
            yield refit, self.frame[alive & past], self.frame[alive & ~past & (times <= end)]


def load_tasks(names):
    for number, row in pd.read_csv(FOLDER / "tasks.csv").iterrows():
        if names and row["task"] not in names:
            continue
        frame = pd.read_csv(FOLDER / "data" / f"{row['file']}.csv.gz")
        if frame["time"].dtype.kind != "i":
            frame["time"] = pd.to_datetime(frame["time"])
        frame = frame.set_index(["id", "time"]).sort_index()
        frame = frame if row["regressors"] else frame[["y"]]
        yield Task(
            row["task"], frame, row["horizon"], row["season"], row["source"], number % 3 == 2
        )


def score(method, task):
    """Return errors over each series' in-sample seasonal naive error, coverage and seconds."""
    rows, seconds = [], 0.0
    for refit, history, future in task.splits():
        start = perf_counter()
        if refit:
            model = method(task)
            model.fit(history)
        point, quantiles = model.predict(history, future.drop(columns="y"))
        seconds += perf_counter() - start
        naive = history["y"].groupby("id").diff(task.season).abs().groupby("id").mean()
        naive = naive.clip(lower=naive.median() / 10)  # a dormant series must not decide a panel
        scale = naive.where(naive > 0).reindex(future.index, level="id").to_numpy()
        actual = future["y"].to_numpy()
        misses = (actual[:, None] - quantiles) / scale[:, None]
        deciles, outer = misses[:, 1:-1], misses[:, [0, -1]]
        table = {
            "sql": 2 * np.maximum(DECILES * deciles, (DECILES - 1) * deciles).mean(1),
            "mase": np.abs(deciles[:, 4]),
            "rmse": ((actual - point) / scale) ** 2,
            "80%": (deciles[:, 0] >= 0) & (deciles[:, -1] <= 0),
            "95%": (outer[:, 0] >= 0) & (outer[:, 1] <= 0),
        }
        rows.append(pd.DataFrame(table)[np.isfinite(actual * scale)])
    means = pd.concat(rows).mean(skipna=False)
    means["rmse"] **= 0.5
    return {**means, "seconds": seconds}


def with_interval(ratios):
    """Return a geometric mean with its 90% bootstrap interval over tasks."""
    logs = np.log(ratios.to_numpy())
    resampled = np.random.default_rng(0).choice(logs, (10_000, len(logs))).mean(1)
    low, high = np.exp(np.quantile(resampled, [0.05, 0.95]))
    return f"{geometric_mean(ratios):.3f} ({low:.3f} to {high:.3f})"


def summary(label, scores, reference):
    ratios = scores / reference.loc[scores.index]
    return {
        "method": label,
        "sql": with_interval(ratios["sql"]),
        **{name: f"{geometric_mean(ratios[name]):.3f}" for name in ERRORS[1:]},
        **{name: 100 * scores[name].mean() for name in ("80%", "95%")},
        "time": geometric_mean(ratios["seconds"]),
    }


def compare(tasks, report):
    chronos()  # loading its weights is not timed
    scores = {}
    for name, method in METHODS.items():
        scores[name] = pd.DataFrame({task.name: score(method, task) for task in tasks}).T
        print(name, scores[name].round(4).to_string(), sep="\n", flush=True)
    ours, reference = scores["skhess"], scores["Chronos-2"]
    rows = [summary(name, each, reference) for name, each in scores.items()]
    for label, aside in [("skhess, tasks designed on", False), ("skhess, tasks kept aside", True)]:
        if names := [task.name for task in tasks if task.aside == aside]:
            rows.append(summary(label, ours.loc[names], reference))
    report("field", rows)
    report(
        "field_tasks",
        [
            {
                "task": task.name + " (aside)" * task.aside,
                "horizon": task.horizon,
                **(ours / reference).loc[task.name, ERRORS],
                "80%": 100 * ours.loc[task.name, "80%"],
                "seconds": ours.loc[task.name, "seconds"],
                "Chronos-2 seconds": reference.loc[task.name, "seconds"],
            }
            for task in tasks
        ],
    )


def ablate(tasks, report):
    @cache
    def run(method, seed):
        seeded = partial(method, random_state=seed)
        found = Parallel(-1)(delayed(score)(seeded, task) for task in tasks)
        return pd.DataFrame(found, [task.name for task in tasks])

    def compared(name, method, seeds):
        changed, default = (sum(run(each, seed) for seed in seeds) for each in (method, Skhess))
        row = summary(name, changed, default)
        print(row, flush=True)
        return {"change": name, "seeds": len(seeds), **{key: row[key] for key in ERRORS}}

    report("field_ablation", [compared(*each, [0]) for each in ABLATIONS.items()])
    rows = [compared(name, partial(Skhess, **each), SEEDS) for name, each in CURVATURE.items()]
    rows.append(compared("a search of 16 candidates", partial(Skhess, grid=GRID), [0]))
    report("field_tuning", rows)


def plan(report):
    """Give some tasks what a planner would know, over three seeds."""
    rows = []
    for task in load_tasks(PLANNERS_KNOWLEDGE):
        label, given = PLANNERS_KNOWLEDGE[task.name]
        runs = [
            partial(Skhess, random_state=seed, **more) for more in ({}, given) for seed in SEEDS
        ]
        scores = pd.DataFrame(Parallel(-1)(delayed(score)(run, task) for run in runs))
        ratios = scores[len(SEEDS) :].reset_index(drop=True) / scores[: len(SEEDS)]
        spans = {
            error: f"{own.mean():.3f} ({own.min():.3f} to {own.max():.3f})"
            for error, own in ratios[ERRORS].items()
        }
        rows.append({"task": task.name, "given": label, **spans})
    report("field_planning", rows)


if __name__ == "__main__":
    names = [name for name in sys.argv[1:] if not name.startswith("--")]
    report = (lambda _, rows: print(pd.DataFrame(rows).to_string())) if names else publish
    if "--planning" in sys.argv:
        plan(report)
    else:
        (ablate if "--ablation" in sys.argv else compare)(list(load_tasks(names)), report)
