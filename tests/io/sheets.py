"""Small workbooks and CSV files of the same rows."""

import csv
import datetime as dt
import io

import xlsxwriter


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def as_xlsx(rows=None, hidden=(), **sheets):
    """A cell such as "#DIV/0!" is a real error, and one such as "=A1" has no stored result."""
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"in_memory": True}) as book:
        day = book.add_format({"num_format": "yyyy-mm-dd"})
        for name, cells in (sheets or {"Sheet1": rows}).items():
            sheet = book.add_worksheet(name)
            if name in hidden:
                sheet.hide()
            for i, row in enumerate(cells):
                for j, cell in enumerate(row):
                    if isinstance(cell, str) and cell.startswith("#"):
                        sheet.write_formula(i, j, "=1/0", None, cell)
                    elif isinstance(cell, str) and cell.startswith("="):
                        sheet.write_formula(i, j, cell, None, "")
                    else:
                        sheet.write(i, j, cell, day if isinstance(cell, dt.date) else None)
    return data.getvalue()
