"""Turn a user's columns into numbers: targets as they are, categories as indicators."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from skhess.series.calendar import describe
from skhess.series.libraries import date_column, to_pandas

_MOST_CATEGORIES = 500


def as_frame(data: Any, what: str) -> pd.DataFrame:
    """Return a Series, frame, array or list as a frame that has rows and distinct columns."""
    if (converted := to_pandas(data)) is not None:
        frame = converted.rename(columns={"": what})
        if (dates := date_column(data)) is not None:
            frame = frame.set_index(dates)
    elif isinstance(data, pd.Series):
        frame = data.to_frame(what if data.name is None else data.name)
    elif isinstance(data, pd.DataFrame):
        frame = data
    elif np.ndim(data) in (1, 2):
        frame = pd.DataFrame(data if isinstance(data, np.ndarray | list) else np.asarray(data))
        frame.columns = [f"{what}{k}" for k in frame.columns] if frame.shape[1] > 1 else [what]
    else:
        raise TypeError(
            f"{what} must be a Series, a DataFrame, or an array of one or two dimensions; "
            f"got {type(data).__name__}."
        )
    if _has_blank_labels(frame.index):  # as a file's empty lines give
        frame = frame[
            frame.index.to_frame().notna().any(axis=1).to_numpy()
            | frame.notna().any(axis=1).to_numpy()
        ]
    if frame.empty:
        raise ValueError(f"{what} is empty.")
    [(name, count)] = Counter(map(str, frame.columns)).most_common(1)
    if count > 1:
        raise ValueError(f"{what} has two columns named {name!r}. Rename one.")
    return frame


def _has_blank_labels(index: pd.Index) -> bool:
    return (index.codes[-1] < 0).any() if isinstance(index, pd.MultiIndex) else index.hasnans


def require_no_code_for_missing(values: np.ndarray, name: object, what: str) -> None:
    """Refuse a column whose least value is plainly a code, such as -999."""
    code = np.fmin.reduce(values)
    if not code <= -9 or code % 1 or (count := int((values == code).sum())) < 3:
        return
    others = np.unique(values[values > code])
    if len(others) > 10 and (others[0] >= 0 or others[0] - code > 2 * np.ptp(others)):
        raise ValueError(
            f"Column {name!r} of {what} holds {code:g} in {count:,} rows, far from all its other "
            f"values. If that stands for missing, make it NaN, as in replace({code:g}, np.nan)."
        )


def numbers(column: pd.Series, what: str) -> np.ndarray:
    """Return float64 values with NaN for blanks, or name the first that is not a number."""
    if types.is_numeric_dtype(column) and not types.is_complex_dtype(column):
        values = column.to_numpy(np.float64, na_value=np.nan)
        bad = np.isinf(values)
    else:
        text = column.astype(str).str.strip()
        values = pd.to_numeric(text, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        values = np.select([text == "True", text == "False"], [1.0, 0.0], values)
        bad = ~np.isfinite(values) & (column.notna() & (text != "")).to_numpy(bool)
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(
            f"{what} holds {str(column.iloc[row])!r} at {describe(column.index[row])} in column "
            f"{column.name!r}, which is not a finite number. Correct it or make it blank "
            "(read_csv has thousands=, decimal= and na_values=). Dates belong in the index; "
            "for a long table, name its target=, time= and id= columns."
        )
    return values


@dataclass(frozen=True)
class Encoding:
    """For each regressor, its categories, or None if it is a number."""

    categories: dict[str, list[str] | None]

    @classmethod
    def learn(cls, frame: pd.DataFrame, what: str) -> "Encoding":
        categories = {str(name): _categories(column, what) for name, column in frame.items()}
        for name, column in frame.items():
            if categories[str(name)] is None:
                require_no_code_for_missing(numbers(column, what), name, what)
        return cls(categories)

    @property
    def sources(self) -> list[str]:
        """The regressor behind each encoded column."""
        return [name for name, levels in self.categories.items() for _ in levels or [name]]

    @property
    def width(self) -> int:
        return len(self.sources)

    def encode(self, frame: pd.DataFrame, what: str) -> np.ndarray:
        columns = {str(name): column for name, column in frame.items()}
        parts = []
        for name, levels in self.categories.items():
            if name not in columns:
                raise ValueError(
                    f"{what} lacks the column {name!r}, which the model was fitted with; "
                    f"it has {list(columns)}."
                )
            column = columns[name]
            parts.append(
                numbers(column, what) if levels is None else _one_hot(column, levels, what)
            )
        return np.column_stack(parts)


def labels_of(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return codes, -1 for blanks, and their labels, in which 1 and 1.0 are the same."""
    codes, values = pd.factorize(column)
    texts = [str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in values]
    merged, labels = pd.factorize(pd.Index(texts, dtype=object))
    return np.append(merged, -1)[codes], labels.tolist()


def _categories(column: pd.Series, what: str) -> list[str] | None:
    is_text = types.is_object_dtype(column) or types.is_string_dtype(column)
    is_category = isinstance(column.dtype, pd.CategoricalDtype) or "dictionary" in str(column.dtype)
    blank = column.isna()
    if 2 * blank.sum() > len(column) and column.nunique() == 1:  # a flag that is blank when off
        return ["", *labels_of(column)[1]]
    if not is_text and not is_category:
        return None
    levels = sorted(labels_of(column)[1])
    numeric = pd.Series(levels, dtype=object).str.fullmatch(r"[-+?$]?[\d.,]*\d([eE][-+]?\d+)? ?%?")
    if not is_category:
        if 2 * numeric.sum() > len(levels) or set(levels) <= {"True", "False"}:
            return None  # numbers with some text among them, which `numbers` will name
        if len(levels) > max(20, len(column) / 2):
            raise ValueError(
                f"Column {column.name!r} of {what} is text that hardly repeats, such as "
                f"{levels[0]!r}. Drop it, or convert it to numbers. Dates belong in the index."
            )
    if len(levels) > _MOST_CATEGORIES:
        raise ValueError(
            f"Column {column.name!r} of {what} has {len(levels):,} categories, over the limit of "
            f"{_MOST_CATEGORIES}. Merge the rare ones."
        )
    if levels and blank.any() and "" not in levels:  # as a holiday's name is on ordinary days
        levels.insert(0, "")
    return levels or None


def _one_hot(column: pd.Series, levels: list[str], what: str) -> np.ndarray:
    codes, labels = labels_of(column)
    if "" in levels:
        labels = labels if "" in labels else [*labels, ""]
        codes = np.where(codes < 0, labels.index(""), codes)
    for code, label in enumerate(labels):
        if label not in levels:
            raise ValueError(
                f"Column {column.name!r} of {what} has the category {label!r} at "
                f"{describe(column.index[(codes == code).argmax()])}, which the model has not "
                f"seen. Use one of {levels}, or refit."
            )
    indicators = pd.get_dummies(pd.Categorical.from_codes(codes, labels).set_categories(levels))
    return np.where(codes[:, None] < 0, np.nan, indicators)
