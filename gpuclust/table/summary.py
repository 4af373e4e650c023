"""A fit's settings and columns in plain types, as --json prints them."""

from collections.abc import Hashable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.estimator import findings
from gpuclust.io.cells.numbers import NumberSpelling
from gpuclust.table.features import Encoding
from gpuclust.table.fitting import Fit
from gpuclust.table.methods import CODES, MATRIX, MIXED, NAMED, PRESENCE
from gpuclust.table.options import Options
from gpuclust.table.roles import CATEGORICAL, NUMERIC, Column

_OWN_LEVEL = "a level of its own"
# What becomes of a blank among numbers, and among categories.
_BLANK_RULES = {
    MATRIX: ("the column's mean", _OWN_LEVEL),
    MIXED: ("skipped", "skipped"),
    NAMED: ("the cluster's mean", _OWN_LEVEL),
    PRESENCE: ("absent", "absent"),
    CODES: (_OWN_LEVEL, _OWN_LEVEL),
}


def describe_fit(
    roles: dict[Hashable, Column], options: Options, fit: Fit, encoding: Encoding
) -> dict[str, Any]:
    used = {name: c for name, c in roles.items() if c.role in (NUMERIC, CATEGORICAL)}
    counts = {name: int(np.sum(pd.isna(column.values))) for name, column in used.items()}
    blanks = {name: count for name, count in counts.items() if count}
    params = fit.estimator.get_params()
    found = findings(fit.estimator)
    seed = options.random_state
    draws = params.get("random_state") is not None or fit.sample is not None
    return {
        "columns": describe_columns(roles),
        "blanks": {str(name): count for name, count in blanks.items()},
        "blank_rule": _blank_rule(options, {used[name].role for name in blanks}, encoding),
        "method": options.method,
        "variant": options.variant,
        "linkage": options.linkage,
        "metric": options.metric,
        "p": _float(options.p),
        "height": _float(options.height),
        "gamma": _float(found.gamma),
        **({"eps": found.radius} if found.radius else {}),
        **{
            name: int(params[name])
            for name in ("min_cluster_size", "min_samples")
            if params.get(name)
        },
        "covariance_type": params.get("covariance_type"),
        "n_init": int(params["n_init"]) if isinstance(params.get("n_init"), Integral) else None,
        "trial_rows": fit.trial_rows,
        "scale": options.scale,
        "sample": None if fit.sample is None else len(fit.sample),
        "seed": int(seed) if draws and isinstance(seed, Integral) else None,
        "device": found.device,
    }


def describe_columns(roles: dict[Hashable, Column]) -> dict[str, dict[str, str]]:
    described = {str(name): {"role": c.role, "reason": c.reason} for name, c in roles.items()}
    for name, column in roles.items():
        unit, decimal, date = column.spelling
        if date:
            described[str(name)]["date"] = date
        elif column.spelling != NumberSpelling():
            described[str(name)] |= {"unit": unit, "decimal": decimal}
    return described


def spelling_of(summary: dict[str, Any], name: Hashable) -> NumberSpelling:
    column = summary["columns"][str(name)]
    return NumberSpelling(
        column.get("unit", ""), column.get("decimal", "."), column.get("date", "")
    )


def _blank_rule(options: Options, roles: set[str], encoding: Encoding) -> str | None:
    of_numbers, of_levels = _BLANK_RULES[options.form]
    if options.scale == "auto" and encoding.points is not None:
        of_levels = of_numbers
    rules = {
        NUMERIC: of_numbers,
        CATEGORICAL: _OWN_LEVEL if options.method == "kprototypes" else of_levels,
    }
    if len(roles) == 2 and len(set(rules.values())) == 2:
        return f"a blank number is {rules[NUMERIC]}, a blank category is {rules[CATEGORICAL]}"
    return f"a blank is {rules[roles.pop()]}" if roles else None


def _float(value: Any) -> float | None:
    return None if value is None else float(value)
