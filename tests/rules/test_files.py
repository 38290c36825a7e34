import pytest
from datasets import Dataset

from hf_astra.errors import InputError
from hf_astra.rules import KeywordRule, RegexRule, RuleSet, rule, vote_matrix

ROWS = Dataset.from_dict({"text": ["Refund, no?", "DHL tracking link", "007"], "subject": ["crash", "no crash", ""]})


@pytest.fixture
def load(tmp_path):
    def load(name, text, encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding=encoding)
        return RuleSet.from_file(tmp_path / name)

    return load


def test_yaml(load, tmp_path):
    (tmp_path / "carriers.txt").write_text('ups\r\n\r\n"dhl"\r\n', encoding="utf-16")
    rules = load(
        "rules.yaml",
        """
labels: [billing, shipping, no]
rules:
  - {name: refund, label: Billing, keywords: [refund, charged twice]}
  - name: tracking 👨‍🎨
    label: shipping
    note: from the FAQ
    regex: |
      track(ing)? (number|link)
  - {name: carriers, label: shipping, keywords_file: carriers.txt}
  - {name: crash, label: no, keywords: [crash], unless: [no crash], column: subject}
  - {name: 1, label: no, keywords: [no, 007, refund], ignore_case: false}
""",
    )
    assert rules.labels == ("billing", "shipping", "no")
    assert vote_matrix(rules.apply(ROWS)).tolist() == [[0, -1, -1, 2, 2], [-1, 1, 1, -1, -1], [-1, -1, -1, -1, 2]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("rules.tsv", "name\tlabel\tpattern\nr\tz\t no\\?\ns\ta\t0{1,2}7\n"),
        ("rules.csv", 'My rules\n\nName;Label;Pattern;Why\nr; Z ; no\\?;\n;;;\ns;a;"0{1,2}7";spies\n'),
        ("rules.csv", 'name,label,keywords\nr,z,"refund, money back"\ns,a,007\n'),
        ("rules.jsonl", '{"name": "r", "label": "z", "pattern": "no"}\n{"name": "s", "label": "a", "pattern": "7"}\n'),
    ],
)
def test_tables(load, name, text):
    rules = load(name, text, "utf-8-sig")
    assert [label.lower() for label in rules.labels] == ["a", "z"] and not rules.labels_declared
    assert vote_matrix(rules.apply(ROWS)).tolist() == [[1, -1], [-1, -1], [-1, 0]]


def test_python(load):
    header = "from hf_astra.rules import *\n@rule\ndef short(row):\n    return 'b' if len(row.text) < 5 else None\n"
    rules = load("rules.py", header + "LABELS = ['b', 'a']\nMORE = [KeywordRule('k', 'a', ['dhl']), short]\n")
    assert vote_matrix(rules.apply(ROWS)).tolist() == [[-1, -1], [-1, 1], [0, -1]]
    assert load("rules.py", header + "rules = RuleSet([short], ['c', 'b'])").labels == ("c", "b")
    with pytest.raises(InputError, match="rules.py: Rule 'short'.*LABELS"):
        load("rules.py", header)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("r.yaml", "", "keys `labels` and `rules`"),
        ("r.yaml", "rules: [{name: a, label: x, keyword: [b]}]", "Rule 'a'.*Did you mean 'keywords'"),
        ("r.yaml", "rules: [{name: a, keywords: [b]}]", "Rule 'a': it has no label"),
        ("r.yaml", "rules: [{name: a, label: x, keywords: []}]", "no keywords"),
        ("r.yaml", "rules: [{name: a, label: x, keywords: b, regex: c}]", "either"),
        ("r.yaml", "rules: [{name: a, label: x, keywords: b, c}]", "holds a comma"),
        ("r.yaml", "rules: [{name: a, label: x, keywords: 'b, c'}]", "must be a list"),
        ("r.yaml", "rules: [{name: a, label: x, regex: [abc]}]", "single quotes"),
        ("r.yaml", 'rules: [{name: a, label: x, regex: "\\bb"}]', "backspace"),
        ("r.yaml", 'rules:\n- {name: a, label: x, regex: "\\d"}', "line 2"),
        ("r.yaml", "rules: [{name: a, label: x, keywords_file: gone.txt}]", "no file .*gone.txt"),
        ("r.yaml", "rules:\n- name: a\n  label: x\n  name: b", "line 4: the key 'name' is given twice"),
        ("r.yaml", "version: 2\nrules: []", "Upgrade"),
        ("r.yaml", "task: ner\nrules: []", "'classification' or 'tagging'"),
        ("r.yaml", "rules: !!python/object/apply:os.getcwd [[]]", "rule 1 must have keys"),
        pytest.param("r.yaml", "rules: " + "[" * 100_000, "nest", id="deep"),
        ("r.csv", "name,label\na,x\n", "columns name, label and pattern"),
        ("r.csv", "name,label,pattern\na,x,\n", "Rule 'a'.*pattern"),
        ("r.csv", "name,label,pattern\na,x,b\na,x,c\n", "Two rules"),
        ("r.csv", "name,label,pattern\na,x,b\nb,x.,c\n", "both 'x.' and 'x'"),
        ("r.yaml", "rules:\n- name: a\n  label:\xa0x\n  regex: b", "line \\d"),
        ("r.py", "x = 1\ny = x / 0\n", "line 2: ZeroDivisionError"),
        ("r.py", "x = 1\ndef\n", "line 2: SyntaxError"),
        ("r.py", "def f(row): pass\n", "defines no rule"),
    ],
)
def test_faults_name_the_file_and_the_cause(load, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        load(name, text)


def test_saved_rules_read_back_the_same(tmp_path):
    words = ["no", '"quoted"', "a: b", "#1", "Zoë"]
    stored = [
        KeywordRule("../few", "null", words, unless=["x"], column="subject"),
        KeywordRule("many", "1", [*words, *map(str, range(500))], ignore_case=False),
        RegexRule("odd", "1", " it's \"\\b\n\t\x85 "),
    ]
    rules = RuleSet([*stored, rule(lambda row: None, name="code")], ["null", "1"])
    assert rules.save(tmp_path) == ["code"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["keywords-1.txt", "rules.yaml"]
    assert RuleSet.from_file(tmp_path / "rules.yaml").fingerprint() == rules.subset(rules.names[:3]).fingerprint()
