import gzip
import json

import openpyxl
import pandas as pd
import polars as pl
import pytest
from datasets import ClassLabel, Dataset

from hf_astra.data import arrow, files
from hf_astra.data.arrow import read_dataset
from hf_astra.data.tables import read_batches, read_table, read_text
from hf_astra.errors import InputError

ROWS = [('Café, "crème" – £5', "a"), ("NA", "null"), ("007", None), ("two\nlines; one cell", "b")]
FRAME = pl.DataFrame(ROWS, schema=["text", "label"], orient="row")
CSV, TSV = FRAME.write_csv(), FRAME.write_csv(separator="\t")
PANDAS = pd.DataFrame(FRAME.to_dicts())
SAVED = {
    "plain.csv": CSV.encode(),
    "bom.CSV": CSV.encode("utf-8-sig"),
    "windows.csv": CSV.replace("\n", "\r\n").encode("cp1252"),
    "mac.csv": CSV.replace("\n", "\r").encode(),
    "semicolons.csv": ("sep=;\n" + FRAME.write_csv(separator=";")).encode(),
    "title.csv": ("Export,\nSaved:,today\n,\n" + CSV + ",\n\n").encode(),
    "joined.csv": (FRAME[:2].write_csv() + FRAME[2:].write_csv()).encode(),
    "spaced.csv": b"text, label\n" + CSV.partition("\n")[2].replace(",a", ', "a"').encode(),
    "trailing.csv": FRAME.with_columns(x=None).write_csv().replace(",x", ",").encode(),
    "packed.csv.gz": gzip.compress(CSV.encode(), mtime=0),
    "quoted.tsv": TSV.encode(),
    "unicode.txt": TSV.encode("utf-16"),
    "lines.jsonl": FRAME.write_ndjson().replace("\n", "\n\n").encode("utf-8-sig"),
    "lines.json": FRAME.write_ndjson().encode(),
    "list.json": json.dumps(FRAME.to_dicts(), indent=2).encode(),
    "wrapped.json": json.dumps({"version": 1, "data": FRAME.to_dicts()}).encode(),
    "lists.json": json.dumps(FRAME.to_dict(as_series=False)).encode(),
    **{f"{way}.json": PANDAS.to_json(orient=way).encode() for way in ("columns", "index", "split")},
    "table.parquet": PANDAS.to_parquet(),
}


@pytest.fixture
def save(tmp_path):
    def write(name, content):
        (path := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.mark.parametrize("name", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(name, save):
    path = save(name, SAVED[name])
    assert read_table(path).to_dicts() == read_dataset(path).to_list() == FRAME.to_dicts()


def test_workbooks(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    book.active.append(["Read the other sheet"])
    sheet = book.create_sheet("Rows")
    for row in [("Export",), (), ("text", "label"), *ROWS, (12, 1)]:
        sheet.append(row)
    book.save(path)
    assert read_table(path).rows() == [*ROWS, ("12", "1")]
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(InputError, match="book.xlsx#Rows"):
        read_table(path)
    assert len(read_table(f"{path}#Rows")) == 5


@pytest.mark.parametrize(
    ("name", "content", "rows"),
    [
        ("a.txt", 'one, two\n\n"three\nO dear', [("one, two",), ('"three',), ("O dear",)]),
        ("a.csv", "Report\n\ntext\none, two\nthree, four\n", [("one, two",), ("three, four",)]),
        ("a.csv", "kind,words said\nquestion,why\nfact,so\n", [("question", "why"), ("fact", "so")]),
        ("a.tsv", 'text\tlabel\n"so" good\ta\n"open\tb\n', [('"so" good', "a"), ('"open', "b")]),
        ("a.tsv", "text\tlabel\nx y\tO\nz\tB\n", [("x y", "O"), ("z", "B")]),
        ("a.jsonl", '{"label": 1, "text": "\\ud83d!"}\n{"label": "x"}', [("1", "\ufffd!"), ("x", None)]),
    ],
)
def test_rows_are_neither_merged_nor_lost(name, content, rows, save):
    assert read_table(save(name, content)).rows() == rows


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "-DOCSTART- -X- -X- O\n\nNew NNP B-NP B-LOC\n# # I-NP O\n\n\ntext NN B-NP O"),
        ("a.bio", "B-LOC\tNew\r\nO\t#\r\n\r\nO\ttext\r\n"),
        ("a.tsv", "New\tB-LOC\n#\tO\n\ntext\tO\n"),
        ("a.iob2", "# sent_id = 1\n1\tNew\tB-LOC\t-\n2\t#\tO\t-\n\n# sent_id = 2\n1\ttext\tO\t-\n"),
        ("train", "New   B-LOC\n#  O \n \ntext O\n"),
    ],
)
def test_conll(name, content, save):
    assert read_table(save(name, content)).rows() == [(["New", "#"], ["B-LOC", "O"]), (["text"], ["O"])]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'text,label\nok,a\n"open,b\nmore,c\n', "line 3: a quoted cell"),
        ("a.csv", "text,label\nok,a\nwell, then,b\n", "line 3: 3 cells"),
        ("a.csv", "text,label,label\nx,y,z\n", "two columns are named 'label'"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.csv", SAVED["table.parquet"], "not a text file"),
        ("a.csv.gz", SAVED["packed.csv.gz"][:-20], "cannot be read"),
        ("a.jsonl", '{"text": "a"}\n{"text": }', "line 2, column 10"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.jsonl", '{"a": ' + "[" * 50 + "]" * 50 + "}", "nested more than"),
        ("a.json", '{"train": [{"text": "a"}], "test": [{"text": "b"}]}', "each hold rows"),
        ("a.conll", "a O\nb O\nc O\nd\n", "line 4"),
        ("a.xlsx", "text", "not a readable"),
        ("a.parquet", "text", "not a readable"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_faulty_file_is_named(name, content, message, save):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_table(save(name, content))


def test_several_files_and_patterns(save, tmp_path):
    save("1.csv", "Text,Label\na,x\n")
    save("2.jsonl", '{"label": 3, "text": "b", "id": 7}\n')
    assert read_table(tmp_path / "*").to_dict(as_series=False) == {
        "Text": ["a", "b"],
        "Label": ["x", "3"],
        "id": [None, 7],
    }
    with pytest.raises(InputError, match="Did you mean '1.csv'"):
        read_table(tmp_path / "1.cvs")


def test_batches_come_before_the_end_is_read(save):
    path = save("a.csv", "id,text\n" + "".join(f"{i:04},x\n" for i in range(3000)) + "1,2,3\n")
    batches = read_batches(path, batch_size=1000)
    assert next(batches)["id"].to_list() == [f"{i:04}" for i in range(1000)]
    with pytest.raises(InputError, match="line 3002"):
        list(batches)


def test_limits_and_encodings_past_the_sample(save, monkeypatch):
    monkeypatch.setattr(files, "SAMPLE", 11)
    for encoding in ("utf-8", "utf-16"):
        assert read_table(save("a.txt", ("한é" * 9 + "\nb\n").encode(encoding))).rows() == [("한é" * 9,), ("b",)]
    with pytest.raises(InputError, match="encoding changes"):
        read_table(save("b.txt", ("plain\n" * 9 + "é!").encode("cp1252")))
    monkeypatch.setattr(files, "MAX_LINE", 50)
    with pytest.raises(InputError, match="line 1: over 50"):
        read_table(save("c.txt", "x" * 60))
    assert read_text(save("d.yaml", "é\r\n".encode("utf-8-sig"))) == "é\n"


def test_large_files_are_memory_mapped(save, tmp_path, monkeypatch):
    monkeypatch.setattr(arrow, "IN_MEMORY", 10)
    monkeypatch.setattr(arrow.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    paths = [save("a.jsonl", '{"text": "a long first row"}'), save("b.jsonl", '{"text": "b", "spans": [[0, 1, "X"]]}')]
    dataset = read_dataset(paths)
    assert dataset.cache_files
    assert list(dataset["spans"]) == [None, [{"start": 0, "end": 1, "label": "X"}]]


def test_parquet_and_saved_folders_keep_label_names(tmp_path):
    dataset = Dataset.from_dict({"text": ["a"], "label": [1]}).cast_column("label", ClassLabel(names=["z", "y"]))
    dataset.to_parquet(tmp_path / "a.parquet")
    dataset.save_to_disk(tmp_path / "saved")
    for name in ("a.parquet", "saved"):
        assert read_dataset(tmp_path / name).features["label"].names == ["z", "y"]


def test_column_names_are_not_patterns(save):
    assert read_dataset(save("a.csv", "text,*,^a.*$\nx,,z\n")).to_list() == [{"text": "x", "*": None, "^a.*$": "z"}]
