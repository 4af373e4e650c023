"""Values that JSON lacks but a line of text holds: categories may be any of these."""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

import pandas as pd


class Spelling(NamedTuple):
    kind: type
    write: Callable[[Any], str]
    read: Callable[[str], Any]


def _read_period(text: str) -> pd.Period:
    ordinal, frequency = text.split()
    return pd.Period(ordinal=int(ordinal), freq=frequency)


# A subclass comes before its base.
SCALARS = {
    "float": Spelling(float, repr, float),
    "decimal": Spelling(Decimal, str, Decimal),
    "bytes": Spelling(bytes, bytes.hex, bytes.fromhex),
    "NA": Spelling(type(pd.NA), str, lambda _: pd.NA),
    "NaT": Spelling(type(pd.NaT), str, lambda _: pd.NaT),
    "timestamp": Spelling(dt.datetime, lambda moment: moment.isoformat(), pd.Timestamp),
    "date": Spelling(dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": Spelling(dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "duration": Spelling(dt.timedelta, lambda span: str(pd.Timedelta(span)), pd.Timedelta),
    "period": Spelling(pd.Period, lambda p: f"{p.ordinal} {p.freqstr}", _read_period),
}

# The column types that pandas would not infer again from the values.
NULLABLE = {"string", "boolean", "Float32", "Float64"}
NULLABLE |= {f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)}

ARRAY_KINDS = "biufMmUS"
