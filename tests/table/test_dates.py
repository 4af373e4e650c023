"""A date that is named as numeric counts as days."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpuclust import TableClustering, load, save
from gpuclust.table.columns import Columns
from gpuclust.table.options import Options
from gpuclust.table.roles import judge_columns

DAYS = np.append(np.random.default_rng(0).integers(-300, 20_000, 40), np.nan)
MOMENTS = pd.Series(pd.to_datetime(DAYS, unit="D") + pd.Timedelta(hours=23))
FORMS = ["%Y-%m-%d", "%Y/%m/%d %H:%M", "%d.%m.%y", "%m/%d/%Y %I:%M %p", "%d-%b-%y", "%B %d, %Y"]
COLUMNS = {
    "typed": MOMENTS,
    "zoned": MOMENTS.dt.tz_localize("Etc/GMT+5"),
    "objects": MOMENTS.dt.date,
    **{form: MOMENTS.dt.strftime(form) for form in FORMS},
}


def days_of(cells):
    return judge_columns(Columns(pd.DataFrame({"day": cells})), Options(numeric="day"))[
        "day"
    ].values


@pytest.mark.parametrize("kind", COLUMNS)
def test_any_spelling_gives_the_days(kind):
    assert_array_equal(days_of(COLUMNS[kind]), DAYS)


def test_what_is_no_date_is_refused_or_noted():
    with pytest.raises(ValueError, match="'01/02/2024' at row 1, and no date shows whether"):
        days_of(["03/03/2024", "01/02/2024"])
    with pytest.raises(ValueError, match="neither numbers nor whole dates"):
        days_of(["09:30", "10:15"])
    frame = pd.DataFrame(
        {"day": ["1970-01-03", "soon", "1969-12-31", "1971-01-01"], "x": [0.5, 1, 2, 3]}
    )
    with pytest.warns(UserWarning, match="read as dates, with blanks .* 'soon' at row 1"):
        TableClustering(2, numeric="day").fit(frame)


def test_a_saved_model_keeps_the_order_of_day_and_month(tmp_path):
    frame = pd.DataFrame({"day": ["01/13/2024", "01/20/2024", "01/25/2024", "12/13/2024"] * 30})
    save(TableClustering(2, numeric="day").fit(frame), tmp_path / "model")
    model = load(tmp_path / "model")
    written = pd.DataFrame({"day": ["01/12/2024", "12/01/2024"]})
    typed = pd.DataFrame({"day": pd.to_datetime(["2024-01-12", "2024-12-01"])})
    assert model.predict(written).tolist() == model.predict(typed).tolist() == [0, 1]
