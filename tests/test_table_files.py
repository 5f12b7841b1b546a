import pandas as pd
import pytest

from bvcore.errors import BvcoreError
from bvcore.tables import files

ROWS = [
    {"width": width, "class": name, "risk": width / 2} for width in (1, 2, 3) for name in ("", "=1", "a\r\nb", "zoë")
]


@pytest.mark.parametrize("width", [None, 2])
def test_a_table_that_is_read_in_parts_comes_back_as_it_was(tmp_path, monkeypatch, width):
    monkeypatch.setattr(files, "_ROWS_AT_ONCE", 3)
    files.write_rows(path := tmp_path / "table.csv", iter(ROWS))
    expected = pd.DataFrame([row for row in ROWS if width in (None, row["width"])])
    pd.testing.assert_frame_equal(files.read_table(path, width), expected)


def test_a_table_that_fails_halfway_leaves_nothing_behind(tmp_path):
    def rows():
        yield from ROWS
        raise BvcoreError("a model is damaged")

    (tmp_path / ".table.csv.of-a-killed-job.partial").touch()
    (other := tmp_path / ".other.csv.at-work.partial").touch()
    with pytest.raises(BvcoreError, match="a model is damaged"):
        files.write_rows(tmp_path / "table.csv", rows())
    assert list(tmp_path.iterdir()) == [other]
