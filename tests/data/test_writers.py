import pandas as pd
import pytest

from ensemble_automator import InputError
from ensemble_automator.data.writers import to_csv, write_table


def test_text_that_a_spreadsheet_would_run_stays_text():
    frame = pd.DataFrame({"=name": ["=1+1", "@SUM(A1)", "-2+3", "-2.5", "+", "007"], "number": -1})
    lines = ["'=name,number", "'=1+1,-1", "'@SUM(A1),-1", "'-2+3,-1", "-2.5,-1", "+,-1", "007,-1"]
    assert to_csv(frame).splitlines() == lines


def test_sets_are_json_and_parquet_keeps_text_exact(tmp_path):
    write_table(pd.DataFrame({"id": ["=1"], "set": [["é", True, 2]]}), tmp_path / "new" / "out.parquet")
    assert pd.read_parquet(tmp_path / "new" / "out.parquet").values.tolist() == [["=1", '["é", true, 2]']]
    with pytest.raises(InputError, match=r"\.csv"):
        write_table(pd.DataFrame(), tmp_path / "out.doc")
