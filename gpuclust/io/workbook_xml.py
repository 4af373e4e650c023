"""What calamine does not tell of an xlsx sheet: its error cells, and its size before reading."""

import html
import io
import re
import zipfile
from typing import Any
from xml.etree import ElementTree

from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from gpuclust.data.memory import require_memory
from gpuclust.io.source import quote
from gpuclust.ops.host import free_host_memory

_CELL = rb'<(?:\w+:)?c\s(?=[^>]*?\br="([A-Z]{1,3}[0-9]{1,7})")([^>]*)(?<!/)>'
_WITH_CONTENT = re.compile(_CELL + rb"(.*?)</(?:\w+:)?c>", re.DOTALL)
_RESULT = re.compile(rb"<(?:\w+:)?v>([^<]+)")
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s>/]")
_NO_RESULT = re.compile(rb"(?:f>|<f\s[^>]*/>)(?:<v\s*/>|<v></v>)?</c>")
_DIMENSION = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]{1,3}[0-9]{1,7})"')
_BYTES_A_CELL = 64  # calamine holds the whole rectangle, and so does the list made of it


class SheetXml:
    """A sheet's XML; empty for a workbook of another format."""

    def __init__(self, data: bytes, name: str) -> None:
        self.name = name
        self.xml = b""
        if not data.startswith(b"PK"):
            return
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if "xl/workbook.xml" not in archive.namelist():
                return
            sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
            (found,) = (sheet.attrib for sheet in sheets if sheet.get("name") == name)
            (key,) = (value for attribute, value in found.items() if attribute.endswith("}id"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            target = {link.get("Id"): link.attrib["Target"] for link in links}[key]
            member = archive.getinfo("xl/" + target.removeprefix("/").removeprefix("xl/"))
            self._require(4 * member.file_size, "Save it as CSV.")
            self.xml = archive.read(member)

    def check_extent(self) -> None:
        """Refuse a sheet with a stray value so far out that calamine would abort the process."""
        if stated := _DIMENSION.search(self.xml, 0, 4096):
            row, column = xl_cell_to_rowcol(stated[1].decode())
            if 0 < row * column < 50_000_000:
                return
        row = column = 0  # the stated size counts cells that only have a format
        for match in re.finditer(_CELL, self.xml):
            own_row, own_column = xl_cell_to_rowcol(match[1].decode())
            row = max(row, own_row)
            column = max(column, own_column)
        self._require(
            _BYTES_A_CELL * (row + 1) * (column + 1),
            f"Its values reach as far as {xl_rowcol_to_cell(row, column)}; delete the stray ones.",
        )

    def restore_errors(self, grid: list[list[Any]]) -> None:
        """Put back #DIV/0! and its like, and mark formulas without a result. Both read as empty."""
        if b't="e"' not in self.xml and not _NO_RESULT.search(self.xml):
            return
        for place, attributes, content in (m.groups() for m in _WITH_CONTENT.finditer(self.xml)):
            result = _RESULT.search(content)
            if result and b't="e"' in attributes:
                text = html.unescape(result[1].decode())
            elif not result and _FORMULA.search(content) and b't="str"' not in attributes:
                text = "#UNCALCULATED!"
            else:
                continue
            row, column = xl_cell_to_rowcol(place.decode())
            width = max(column + 1, len(grid[0]) if grid else 0)
            if grid and width > len(grid[0]):
                for cells in grid:
                    cells += [""] * (width - len(cells))
            grid += [[""] * width for _ in range(row + 1 - len(grid))]
            grid[row][column] = text

    def _require(self, needed: int, way_out: str) -> None:
        require_memory(needed, free_host_memory(), f"Sheet {quote(self.name)}", way_out)
