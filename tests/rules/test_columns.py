import numpy as np
import pytest
from datasets import Dataset, concatenate_datasets, load_from_disk

from hf_astra.errors import InputError
from hf_astra.rules import add_votes, columns, drop_votes, read_votes, stored_votes, vote_matrix

RULES, LABELS = ["z", "a.b", "m"], ["ham", "spam", "eggs"]
TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]


def rows(n):
    return Dataset.from_dict({"text": [f"row {i}" for i in range(n)], "id": list(range(n))})


def sentences(lengths):
    return Dataset.from_dict({"tokens": [["w"] * n for n in lengths], "id": list(range(len(lengths)))})


@pytest.fixture(params=["rows", "words"])
def voted(request):
    """A dataset with votes, and the matrix of each of its rows."""
    rng = np.random.default_rng(0)
    if request.param == "rows":
        matrix = rng.integers(-1, 3, (40, 3))
        return add_votes(rows(40), matrix, RULES, LABELS), np.split(matrix, 40)
    lengths = rng.integers(0, 5, 40)
    matrix = rng.integers(-1, 5, (lengths.sum(), 3))
    return add_votes(sentences(lengths), matrix, RULES, TAGS), np.split(matrix, lengths.cumsum()[:-1])


@pytest.mark.parametrize("cells", [20, 2**23])
@pytest.mark.parametrize("route", ["none", "shuffle", "repeat", "range", "disk", "parquet", "json", "pandas", "map"])
def test_votes_survive(voted, route, cells, tmp_path, monkeypatch):
    monkeypatch.setattr(columns, "BATCH_CELLS", cells)
    dataset, by_row = voted
    path, cache = str(tmp_path / "saved"), str(tmp_path / "cache")
    if route == "shuffle":
        dataset = dataset.shuffle(seed=1).select(range(5, 30))
    elif route == "repeat":
        dataset = dataset.select([7, 3, 7, 39])
    elif route == "range":
        dataset = dataset.select(range(11, 19))
    elif route == "disk":
        dataset.shuffle(seed=2).save_to_disk(path)
        dataset = load_from_disk(path)
    elif route == "parquet":
        dataset.to_parquet(path)
        dataset = Dataset.from_parquet(path, cache_dir=cache)
    elif route == "json":
        dataset.to_json(path)
        dataset = Dataset.from_json(path, cache_dir=cache)
    elif route == "pandas":
        dataset = Dataset.from_pandas(dataset.to_pandas())
    elif route == "map":
        dataset = dataset.map(lambda row: {"extra": 1})
    order = [stored_votes(dataset)[0].index(rule) for rule in RULES]
    assert route == "pandas" or order == [0, 1, 2]
    assert vote_matrix(dataset)[:, order].tolist() == np.concatenate([by_row[i] for i in dataset["id"]]).tolist()


def test_reading_matches_rules_and_labels_by_name():
    dataset = add_votes(rows(2), [[0, -1, 2], [1, 1, -1]], RULES, LABELS)
    votes = read_votes(dataset, ["Spam", "eggs", "other", "ham"], ["m", "z"])
    assert votes.to_matrix().tolist() == [[1, 3], [-1, 0]]
    assert stored_votes(dataset) == (tuple(RULES), tuple(LABELS))
    assert stored_votes(drop_votes(dataset)) is None
    with pytest.raises(InputError, match="'m' votes for the unknown label 'eggs'"):
        read_votes(dataset, ["ham", "spam"])
    with pytest.raises(InputError, match="made by other rules"):
        read_votes(dataset, LABELS, ["q"])


def test_joining_differently_ordered_labels_and_rules_keeps_their_meaning():
    first = add_votes(rows(1), [[0, 1]], ["a", "b"], ["ham", "spam"])
    second = add_votes(rows(1), [[0, -1]], ["b", "a"], ["spam", "ham"])
    third = add_votes(rows(1), [[0, -1]], ["b", "a"], ["ham", "spam"])
    assert vote_matrix(concatenate_datasets([first, second, third])).tolist() == [[0, 1], [-1, 1], [-1, 0]]
    first = add_votes(sentences([2]), [[1], [0]], ["a"], ["O", "B-X", "I-X", "B-Y", "I-Y"])
    second = add_votes(sentences([1]), [[1]], ["a"], ["O", "B-Y", "I-Y", "B-X", "I-X"])
    assert vote_matrix(concatenate_datasets([first, second]).select([1, 0])).tolist() == [[3], [1], [0]]


def test_rows_joined_without_votes_are_not_read_as_abstentions():
    joined = concatenate_datasets([add_votes(rows(2), [[0], [1]], ["a"], LABELS), rows(1)])
    with pytest.raises(InputError, match="Row 3 has no vote of the rule 'a'"):
        vote_matrix(joined)


@pytest.mark.parametrize(("classes", "size"), [(128, 1), (129, 2)])
def test_a_vote_takes_at_most_two_bytes(classes, size):
    matrix = np.full((1000, 3), classes - 1)
    dataset = add_votes(rows(1000), matrix, RULES, [f"c{i}" for i in range(classes)])
    assert dataset.data.nbytes - rows(1000).data.nbytes == size * matrix.size
    assert (vote_matrix(dataset) == matrix).all()


def test_plain_tags_become_spans_and_outside_differs_from_abstain():
    dataset = add_votes(sentences([3, 3]), [[0], [1], [1], [1], [-1], [2]], ["a"], ["O", "PER", "LOC"])
    assert vote_matrix(dataset).ravel().tolist() == [0, 1, 2, 1, -1, 3]
    assert read_votes(dataset, ["O", "LOC", "PER"]).to_matrix().ravel().tolist() == [0, 2, 2, 2, -1, 1]


def test_no_rules_give_an_empty_table_with_every_instance():
    assert read_votes(rows(3), LABELS).to_matrix().shape == (3, 0)
    assert read_votes(sentences([2, 3]), TAGS).to_matrix().shape == (5, 0)
    assert vote_matrix(add_votes(rows(2), [[0], [1]], ["a"], LABELS).select([])).shape == (0, 1)


def test_new_votes_replace_old_ones_and_change_the_fingerprint():
    base = rows(1)
    first, second = (add_votes(base, [[vote]], ["a"], LABELS) for vote in (0, 1))
    assert first._fingerprint != second._fingerprint
    assert stored_votes(add_votes(first, [[1]], ["b"], ["x", "y"])) == (("b",), ("x", "y"))


@pytest.mark.parametrize(
    ("matrix", "rules", "message"),
    [
        ([[0]], ["a"], "shape"),
        ([[0], [3]], ["a"], "Row 2 .* holds 3 for the rule 'a'"),
        ([[0.5], [np.nan]], ["a"], "holds 0.5"),
        ([["ham"], ["spam"]], ["a"], "label indices"),
        ([[0, 0], [0, 0]], ["a", "a"], "Two rules are named 'a'"),
    ],
)
def test_bad_matrices_are_refused(matrix, rules, message):
    with pytest.raises(InputError, match=message):
        add_votes(rows(2), matrix, rules, LABELS)


def test_damaged_columns_are_refused():
    dataset = add_votes(sentences([2]), [[0], [1]], ["a"], TAGS)
    with pytest.raises(InputError, match="other words"):
        vote_matrix(dataset.map(lambda row: {"tokens": ["w"]}))
    with pytest.raises(InputError, match="flatten"):
        vote_matrix(add_votes(rows(1), [[0]], ["a"], LABELS).flatten())
    with pytest.raises(InputError, match="later release"):
        stored_votes(Dataset.from_dict({'votes_v2["a"]': [0]}))


def test_the_first_format_still_opens():
    dataset = Dataset.from_dict({"tokens": [["a", "b"]], 'votes_v1["PER", "LOC"]': [[{"r": 0}, {"r": 3}]]})
    assert read_votes(dataset, ["O", "LOC", "PER"]).label.tolist() == [0, 1]
