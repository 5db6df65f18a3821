"""What is too deep or too large is refused before it is loaded or stored."""

import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet
import pytest

from dbtorch import DbtorchError, Study
from dbtorch.cli.main import main
from dbtorch.data.encoders.arrays import read_arrays
from dbtorch.data.io import workbooks
from dbtorch.data.io.reading import read_table
from dbtorch.data.limits import LIMITS, check_depth

TOO_DEEP = "beyond the limit of 100 levels"


def nested(levels):
    value = "x"
    for level in range(levels):
        value = [value] if level % 2 else {"a": value}
    return value


@pytest.mark.parametrize("levels", [101, 100_000])
def test_depth_in_files_and_frames(tmp_path, levels):
    (path := tmp_path / "a.jsonl").write_text(json.dumps({"x": nested(100)}))
    assert read_table(path).frame["x"].tolist() == [nested(100)]
    path.write_text('{"x": 1}\n{"x": ' + "[" * levels + "]" * levels + "}")
    for source in (path, pd.DataFrame({"x": [1, nested(min(levels, 2000))]})):
        with pytest.raises(DbtorchError, match=f"(row|line) 2.* {TOO_DEEP}"):
            read_table(source)


def test_a_value_that_holds_itself():
    value = []
    value += [value, value]
    with pytest.raises(DbtorchError, match=TOO_DEEP):
        check_depth(value, "It")


def test_a_study_stores_nothing_too_deep_or_too_many(tmp_path, capsys):
    study = Study.create(tmp_path / "a.db", ["ash", "elm"], text="hashed")
    free = Study.create(tmp_path / "b.db", text="hashed")
    for asked, question in (
        (study, {"metadata": nested(101)}),
        (study, {"context": {"prompt": nested(100)}}),
        (free, {"candidates": {"a": nested(100), "b": "y"}}),
    ):
        with pytest.raises(DbtorchError, match=TOO_DEEP):
            asked.ask(**question)
    with pytest.raises(DbtorchError, match="1,000,001 questions, and the limit"):
        study.ask_many(1_000_001)
    flags = ["--count", "100000000", "--out", str(tmp_path / "a.csv")]
    assert main(["study", "ask", str(tmp_path / "a.db"), *flags]) != 0
    assert "--count has 100,000,000 questions" in capsys.readouterr().err
    assert study.pending() == free.pending() == []
    assert study.ask(metadata=nested(100)).metadata == nested(100)


@pytest.fixture
def unopened(monkeypatch):
    monkeypatch.setattr(workbooks, "CalamineWorkbook", None)


def small_book():
    book = openpyxl.Workbook()
    book.active["B3"], book.active["B5"] = "x", "y"
    return book


@pytest.mark.parametrize(("cell", "column"), [("Z1048576", "26"), ("XFD1048576", "16,384")])
def test_a_stray_cell_in_a_workbook(tmp_path, unopened, cell, column):
    (book := small_book()).active[cell] = " "
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(DbtorchError, match=f"cells, and .* row 1,048,576 and column {column}"):
        read_table(tmp_path / "a.xlsx")


def test_a_far_cell_with_only_a_style_is_harmless(tmp_path):
    (book := small_book()).active["XFD1048576"].number_format = "0.00"
    book.save(tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx").frame.to_dict() == {"x": {5: "y"}}


def write_ods(path, last_cell):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    text = '<table:table-cell office:value-type="string"><text:p>x</text:p></table:table-cell>'
    blanks = '<table:table-cell table:number-columns-repeated="999"/>'
    rows = "".join(
        f'<table:table-row table:number-rows-repeated="{count}">{cells}</table:table-row>'
        for count, cells in ((3, text + blanks), (999_996, blanks), (1, blanks + text * last_cell))
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="One">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return path


def test_repeated_blanks_in_an_ods_count_only_before_a_value(tmp_path, request):
    assert len(read_table(write_ods(tmp_path / "a.ods", last_cell=False))) == 2
    request.getfixturevalue("unopened")
    with pytest.raises(DbtorchError, match="row 1,000,000 and column 1,000"):
        read_table(write_ods(tmp_path / "a.ods", last_cell=True))


@pytest.mark.parametrize("cell", ["long " * 2000, 0])
def test_a_parquet_file_of_repeats(tmp_path, monkeypatch, cell):
    frame = pd.DataFrame({"x": [cell] * (200 if cell else 200_000)})
    frame.to_parquet(path := tmp_path / "a.parquet")
    monkeypatch.setitem(LIMITS, "bytes when unpacked", 1_000_000)
    assert path.stat().st_size < 100_000
    with pytest.raises(DbtorchError, match="bytes when unpacked"):
        read_table(path)


def test_archives_that_unpack_to_too_much(tmp_path, monkeypatch, unopened):
    monkeypatch.setitem(LIMITS, "bytes when unpacked", 1_000_000)
    pd.DataFrame({"x": ["long " * 2000] * 200}).to_excel(tmp_path / "a.xlsx")
    np.savez_compressed(tmp_path / "a.npz", x=np.zeros(200_000))
    for read, name in ((read_table, "a.xlsx"), (read_arrays, "a.npz")):
        with pytest.raises(DbtorchError, match="bytes when unpacked"):
            read(tmp_path / name)


def test_lack_of_memory_is_not_a_bad_file(tmp_path, monkeypatch):
    def fail(*arguments, **options):
        raise pyarrow.ArrowMemoryError("malloc failed")

    pd.DataFrame({"x": [1]}).to_parquet(tmp_path / "a.parquet")
    np.savez(tmp_path / "a.npz", x=[1])
    monkeypatch.setattr(pyarrow.parquet.ParquetFile, "read", fail)
    monkeypatch.setattr(np, "load", fail)
    for read, name in ((read_table, "a.parquet"), (read_arrays, "a.npz")):
        with pytest.raises(DbtorchError, match="isn't enough memory"):
            read(tmp_path / name)
