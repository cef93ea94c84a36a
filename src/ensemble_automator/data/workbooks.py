"""Reads Excel and OpenDocument workbooks."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ensemble_automator.data.header import HEADER_WITHIN, below_header, count_wanted, filled, header_row
from ensemble_automator.data.table import ReadOptions, Table
from ensemble_automator.data.text import spell
from ensemble_automator.errors import InputError, listing, suggestion


def read_excel(path: Path, wanted: Sequence[str], options: ReadOptions, size: int) -> Iterator[Table]:
    """In one piece, whatever the `size`."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheet = options.sheet if len(book.sheet_names) > 1 else None  # --sheet may be meant for the other file
            if sheet is not None and sheet not in book.sheet_names:
                raise InputError(f"{path.name} has no sheet {sheet!r}. {suggestion(sheet, book.sheet_names)}")
            names = book.sheet_names if sheet is None else [sheet]
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in names
            }
    except CalamineError as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}") from None
    tops = {name: [[spell(cell) for cell in row] for row in rows[:HEADER_WITHIN]] for name, rows in sheets.items()}
    fit = {name: max(count_wanted(row, wanted) for row in top) for name, top in tops.items() if top}
    if not fit:
        raise InputError(f"{path.name} is empty.")
    best = [name for name in fit if fit[name] == max(fit.values())]
    if len(best) > 1 and fit[best[0]]:
        # A sheet of notes may name the columns too, but not in a wide header.
        width = {name: filled(tops[name][header_row(tops[name], wanted)]) for name in best}
        best = [name for name in best if width[name] > max(width.values()) / 2]
        if len(best) > 1:
            raise InputError(f"In {path.name}, the sheets {listing(best)} all have the columns. Pass --sheet.")
    rows, header = sheets[best[0]], header_row(tops[best[0]], wanted)
    columns = zip(*rows[header + 1 :], strict=True) if rows[header + 1 :] else [()] * len(rows[header])
    cells = pd.DataFrame({at: _excel_column(column) for at, column in enumerate(columns)})
    table = Table(path.name, cells.set_axis(pd.RangeIndex(header + 2, len(rows) + 1)), options)
    if len(sheets) > 1:
        table.notes.append(f"Read the sheet {best[0]!r}.")
    return below_header(lambda: [table], tops[best[0]], header)


def _excel_column(cells: Sequence[object]) -> pd.Series:
    """Numbers where the workbook holds numbers, since 1.234 is then in no doubt; text otherwise."""
    if all(type(cell) in (int, float) or cell == "" for cell in cells):
        numbers = pd.Series([np.nan if cell == "" else cell for cell in cells], dtype="float64")
        whole = (numbers.dropna() % 1 == 0).all() and not (numbers.abs() > 2**53).any()
        return numbers.astype("Int64") if whole else numbers  # so that an ID of 1001 does not come back as 1001.0
    return pd.Series([spell(cell) for cell in cells], dtype="str")
