from html.parser import HTMLParser

import pytest
from huggingface_hub import ModelCard
from toys import TOPICS, topics, trained

from hf_astra import RuleSet
from hf_astra.rules import KeywordRule

MARKUP = "<script>alert(1)</script>"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_the_page_has_every_part_and_fetches_nothing(tagger):
    page = Page(tagger / "report.html")
    for part in ("help?", "Scores by round", "Confusion matrix", "against coverage", "trusts least", "Examples"):
        assert part in page.text
    assert {"svg", "mark"} <= page.tags
    assert not {"src", "href"} & page.attributes


@pytest.mark.parametrize("examples", [True, False])
def test_users_text_stays_text_and_can_be_left_out(tiny, tmp_path, examples):
    label = f"food | {MARKUP}"

    def spiked(rows):
        return rows.map(
            lambda r: {"text": f"{r['text']} <img src=x> secret", "label": r["label"].replace("food", label)}
        )

    rules = RuleSet([KeywordRule("<iframe>", label, TOPICS["food"])], [label, "sport", "tech"])
    data = {
        "train_dataset": spiked(topics(24)),
        "unlabeled_dataset": spiked(topics(40)),
        "eval_dataset": spiked(topics(9)),
    }
    trained(tiny(), tmp_path, args={"report_examples": examples}, rules=rules, **data).save_model()
    page = Page(tmp_path / "report.html")
    assert not {"script", "img", "iframe"} & page.tags
    assert MARKUP in page.text and "<iframe>" in page.text
    assert ("secret" in page.text) == examples
    assert "<script>" not in ModelCard.load(tmp_path / "README.md").text
    assert "secret" not in (tmp_path / "results.json").read_text()
