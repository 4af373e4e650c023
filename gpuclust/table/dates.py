"""Dates, typed or written, as whole days since 1970."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpuclust.io.cells.numbers import UnclearCellError

# The formats of `strptime`, with spaces for whatever separates the parts.
ISO = "%Y %m %d"
_DAYS_AND_MONTHS = ("%d %m", "%m %d", "%d %b", "%d %B", "%b %d", "%B %d")
_FORMATS = [ISO, *(f"{day} {year}" for day in _DAYS_AND_MONTHS for year in ("%Y", "%y")), "%Y %m"]
_TIME_OF_DAY = re.compile(r"[Tt ]\d\d?:\d\d.*")
_SEPARATOR = re.compile(r"[-/., ]+")


class Days(NamedTuple):
    values: np.ndarray  # NaN for blanks, and for what is no date
    format: str


def typed_days(column: pd.Series) -> Days:
    """A zoned time counts by its own zone's calendar."""
    return Days(_since_1970(pd.DatetimeIndex(column).tz_localize(None)), ISO)


def written_days(cells: pd.Categorical, usual: str = "") -> Days:
    """By the format that reads the most dates.

    Where day and month could be swapped, only the `usual` format of an earlier table decides.
    """
    bare = [_SEPARATOR.sub(" ", _TIME_OF_DAY.sub("", text)).strip() for text in cells.categories]
    positions, dates = pd.factorize(np.array(bare, object))
    codes = np.append(positions, -1)[cells.codes]
    readings = {
        form: np.append(_since_1970(pd.to_datetime(dates, format=form, errors="coerce")), np.nan)
        for form in _FORMATS
    }
    counts = {form: np.count_nonzero(~np.isnan(days)) for form, days in readings.items()}
    best, *rivals = (form for form in _FORMATS if counts[form] == max(counts.values()))
    if usual in (best, *rivals):
        return Days(readings[usual][codes], usual)
    for rival in rivals:
        differs = (np.abs(readings[rival] - readings[best]) > 0)[codes]
        if differs.any():
            why = "and no date shows whether the day or the month comes first"
            raise UnclearCellError(int(differs.argmax()), why)
    return Days(readings[best][codes], best)


def date_text(days: float) -> str:
    return str(np.datetime64(round(days), "D"))


def _since_1970(moments: pd.DatetimeIndex) -> np.ndarray:
    return np.where(moments.isna(), np.nan, moments.to_numpy("datetime64[D]").astype(np.int64))
