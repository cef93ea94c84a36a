"""A file as people save it gives the clean file's values, or a message that names the cause."""

import datetime

import numpy as np
import pandas as pd
import pytest

from ensemble_automator import InputError
from ensemble_automator.data.header import MAX_COLUMNS
from ensemble_automator.data.readers import read_table
from ensemble_automator.data.schema import Column, Schema, infer_column
from ensemble_automator.data.table import ReadOptions

CLEAN = "city,amount,day\nZürich,1234.5,2024-01-31\nSão Paulo,-7.25,2024-02-01\n,,\nX,,\n"
SCHEMA = Schema("y", [Column("city", "category"), Column("amount", "number"), Column("day", "date")], [], [])
EXPECTED = pd.DataFrame(
    {
        "city": ["Zürich", "São Paulo", "X"],
        "amount": [1234.5, -7.25, np.nan],
        "day": pd.to_datetime(["2024-01-31", "2024-02-01", None]).as_unit("us"),
    }
)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def read(path, **options):
    return SCHEMA.frame(read_table(path, ["city", "amount", "day"], ReadOptions(**options))).reset_index(drop=True)


def table_of(tmp_path, text, **options):
    (tmp_path / "t.csv").write_text(text)
    return read_table(tmp_path / "t.csv", ["x"], ReadOptions(**options))


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal comma": SEMICOLONS,
    "thousands point": SEMICOLONS.replace("1234", "1.234"),
    "thousands comma": CLEAN.replace("1234.5", '"$1,234.50"').replace("-7.25", "($7.25)"),
    "units": CLEAN.replace("1234.5", "1234.5 kg").replace("-7.25", "−7.25 kg"),
    "currency code": CLEAN.replace("1234.5", "USD 1234.5").replace("-7.25", "USD -7.25"),
    "two-word unit": CLEAN.replace("1234.5", "1234.5 sq ft").replace("-7.25", "-7.25 sq ft"),
    "comment": CLEAN + "# exported on Monday\n",
    "short years": CLEAN.replace("2024-01-31", "31-Jan-24").replace("2024-02-01", "01Feb2024"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Sales, by city\n\n" + CLEAN,
    "padded title": "Sales;;\n;;\n" + SEMICOLONS,
    "sep line": "sep=;\n" + SEMICOLONS,
    "header case": CLEAN.replace("city,amount", " CITY ,Amount"),
    "empty lines": CLEAN.replace("\n", "\n\n") + "  \n",
    "trailing separators": CLEAN.replace("\n", ",\n").replace("day,", "day"),
    "blank words": CLEAN.replace("X,,", "X,N/A,?"),
    "total": CLEAN + "Total,1227.25,\n",
    "day first": CLEAN.replace("2024-01-31", "31.01.2024").replace("2024-02-01", "01.02.2024"),
    "month first": CLEAN.replace("2024-01-31", "1/31/24").replace("2024-02-01", "2/1/24"),
    "month names": CLEAN.replace("2024-01-31", "31 Jan 2024").replace("2024-02-01", '"February 1, 2024"'),
    "offset": CLEAN.replace("2024-01-31", "2024-01-31T02:00:00+02:00"),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_one_file(tmp_path, form):
    (tmp_path / "t.csv").write_bytes(FORMS[form].encode())
    pd.testing.assert_frame_equal(read(tmp_path / "t.csv"), EXPECTED)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(tmp_path, encoding):
    (tmp_path / "T.CSV").write_bytes(CLEAN.encode(encoding))
    pd.testing.assert_frame_equal(read(tmp_path / "T.CSV"), EXPECTED)


def test_parquet_excel_and_frames(tmp_path):
    EXPECTED.set_index("city").to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"Notes": ["see the next sheet"]}).to_excel(book, sheet_name="About")
        EXPECTED.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    as_objects = EXPECTED.assign(day=[datetime.date(2024, 1, 31), datetime.date(2024, 2, 1), None]).astype(object)
    for source in (tmp_path / "t.parquet", tmp_path / "t.xlsx", EXPECTED.convert_dtypes(), as_objects):
        pd.testing.assert_frame_equal(read(source), EXPECTED)


def test_two_fitting_sheets_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        EXPECTED.head(1).to_excel(book, sheet_name="2023", index=False)
        EXPECTED.to_excel(book, sheet_name="2024", index=False)
    with pytest.raises(InputError, match="--sheet"):
        read(tmp_path / "t.xlsx")
    pd.testing.assert_frame_equal(read(tmp_path / "t.xlsx", sheet="2024"), EXPECTED)


def test_an_ambiguous_decimal_mark_is_asked_about(tmp_path):
    with pytest.raises(InputError, match=r"row 2, column 'x': '1\.234'.*--decimal"):
        table_of(tmp_path, "x;y\n1.234;1\n").numbers("x")
    assert table_of(tmp_path, "x;y\n1.234;1\n", decimal=",").numbers("x").tolist() == [1234]
    assert table_of(tmp_path, "x;y\n1.234;0,5\n").numbers("x").tolist() == [1234]
    assert table_of(tmp_path, "x,y\n1.234,1\n").numbers("x").tolist() == [1.234]


def test_an_ambiguous_date_is_asked_about_or_read_as_at_training(tmp_path):
    table = table_of(tmp_path, "x,y\n01/02/2024,1\n")
    with pytest.raises(InputError, match=r"'01/02/2024'.*--date-order"):
        table.dates("x")
    assert table.dates("x", usual="day-first").tolist() == [pd.Timestamp("2024-02-01")]


def test_a_day_and_month_are_never_swapped_to_fit(tmp_path):
    with pytest.raises(InputError, match="row 4"):
        table_of(tmp_path, "x,y\n31/01/2024,1\n30/01/2024,1\n01/31/2024,1\n").dates("x")


@pytest.mark.parametrize(
    ("trained", "later", "expected"),
    [
        ("x;y\n1.234,5;1", "x\ty\n84.361\t1", 84361),
        ("x;y\n1.234,5;1", "x,y\n84.36,1", 84.36),
        ("x;y\n1.234,5;1", "x,y\n84.361,1", "--decimal"),
        ("x,y\n80 kg,1", "x,y\n81,1", 81),
        ("x,y\n80 kg,1", "x,y\n176 lb,1", "is in 'lb', but the model learnt it in 'kg'"),
        ("x,y\n10%,1", "x,y\n0.12,1", 0.12),
        ("x,y\n10%,1", "x,y\n12,1", "no percent sign"),
        ("x,y\n10,1", "x,y\n12%,1", "without it"),
        ("x,y\n0:01:30,1", "x,y\n1 days 00:00:01,1", 86401),
        ("x,y\n31/01/2024,1", "x,y\n05/03/45,1", pd.Timestamp("1945-03-05")),
        ("x,y\n01/2020,1", "x,y\n05-Mar-45,1", pd.Timestamp("1945-03-05")),
        ("x,y\n9999-12-31,1", "x,y\nJan-20,1", pd.Timestamp("2020-01-01")),
    ],
)
def test_a_later_file_is_read_as_the_training_file_was(tmp_path, trained, later, expected):
    table = table_of(tmp_path, trained)
    column = infer_column(table, "x")
    assert column.read(table).notna().all()
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            column.read(table_of(tmp_path, later))
    else:
        assert column.read(table_of(tmp_path, later)).tolist() == [expected]


def test_a_change_of_date_order_is_noted(tmp_path):
    table = table_of(tmp_path, "x,y\n03/11/2023,1\n11/13/2023,1\n")
    assert table.dates("x", usual="day-first").iloc[0] == pd.Timestamp("2023-03-11")
    assert "was day-first at training" in table.notes[0]


def test_a_company_called_total_is_a_row(tmp_path):
    assert table_of(tmp_path, "x,y\nShell,5\nBP,3\nTotal,4\n").cells["x"].tolist() == ["Shell", "BP", "Total"]


def test_whole_numbers_from_a_workbook_stay_whole(tmp_path):
    pd.DataFrame({"x": [1001, 1002], "y": 1}).to_excel(tmp_path / "t.xlsx", index=False)
    assert read_table(tmp_path / "t.xlsx", ["x"], ReadOptions()).cells["x"].astype("str").tolist() == ["1001", "1002"]


def test_a_mistyped_option_is_refused():
    with pytest.raises(InputError, match="'day-first'"):
        ReadOptions(date_order="dayfirst")


def test_quoted_separators_and_line_breaks_stay_in_their_cell(tmp_path):
    assert table_of(tmp_path, 'x,y\n"a|b|c,\nd;e",1\n').cells["x"].tolist() == ["a|b|c,\nd;e"]


def test_blank_and_repeated_names(tmp_path):
    assert list(table_of(tmp_path, ",x,x,x (2)\n1,2,3,4\n").cells) == ["Unnamed: 0", "x", "x (3)", "x (2)"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"", "is empty"),
        ("t.csv", b"city,amount,day\nA,1,\nB,2,\nC,3,,4\n", "row 4: 4 cells where the header has 3"),
        ("t.csv", b"city,amount,day\n\nA,lots,\n", "row 3, column 'amount': 'lots'"),
        ("t.csv", b"city,amount,day\nA,inf,\n", "'inf' is not a finite number"),
        ("t.csv", b"city,amount,day\nA,1,2024-02-30\n", "'2024-02-30' is not a date"),
        ("t.csv", b'city,amount,day\nA,1,\nB,2,"x\nC,3,\nD,4,\n', "row 3: a double quote is not closed"),
        ("t.csv", b"city,amount,day\n#1,1,\n#2,2,\n#3,3\n", "row 4: 2 cells"),
        ("t.csv", b"city,amount,day\nA,$1,\nB,$2,\nC,\xc2\xa33,\n", "row 4.*not a finite number"),
        ("t.csv", b"city,amount,day,amount\nA,1,,2\n", "more than one column called 'amount'"),
        ("t.csv", b"city,amuont,day\nA,1,\n", "lacks 'amount'.*Did you mean 'amuont'"),
        ("t.csv", bytes(range(256)) * 9 + b"\x81", "not text"),
        ("t.csv", b"a," * MAX_COLUMNS + b"b", "limit"),
        ("t.xlsx", b"text", "workbook"),
        ("t.parquet", b"text", "Cannot read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_name_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)
