"""What to do next for a classifier: new keyword rules, and the rows most worth labelling."""

from dataclasses import dataclass

import numpy as np
from datasets import Dataset

from .data.arrow import to_list
from .data.words import split_words
from .errors import InputError
from .predictor import Predictor
from .rules.analysis import wilson
from .students.inference import infer

FEWEST_ROWS = 5  # uncovered rows that a keyword must add
LEAST_PRECISION = 0.75  # the lower end of the interval on a keyword's estimated precision
UNSURE_POOL = 5  # rows considered for each that is chosen


@dataclass(frozen=True)
class Suggestion:
    """A keyword, the rows without a vote that it would newly cover, and its precision as the teacher estimates it."""

    keyword: str
    label: str
    new_rows: int
    precision: float


def _require_classifier(predictor: Predictor) -> None:
    if predictor.task.schema.task == "tagging":
        raise InputError("Suggestions are for classifiers, and this model is a tagger.")


def _phrases(text: str) -> list[str]:
    """Return a text's words and pairs of words, as a keyword rule would match them."""
    words = [text[start:end].lower() for start, end in split_words(text)]
    pairs = [f"{a} {b}" for a, b in zip(words, words[1:], strict=False) if a.isalnum() and b.isalnum()]
    return [word for word in words if word.isalpha() and len(word) > 1] + pairs


def suggest_rules(predictor: Predictor, dataset: Dataset, count: int = 20) -> list[Suggestion]:
    """Return up to `count` keywords that reach rows which no rule covers, and on which the teacher has one answer.

    Classes take turns, and each takes the keyword that adds the most rows still uncovered.
    """
    from sklearn.feature_extraction.text import CountVectorizer

    _require_classifier(predictor)
    if not predictor.task.schema.columns.text:
        raise InputError("Keywords need a text, and this model reads only features.")
    rows, table = predictor.encode(dataset, with_votes=True)
    answers = predictor.sources(table).label(predictor.teacher).logits.argmax(1).numpy()
    vectorizer = CountVectorizer(analyzer=_phrases, binary=True, min_df=FEWEST_ROWS)
    try:
        occurs = vectorizer.fit_transform(to_list(rows, "text")).T.tocsr()  # (phrases, rows)
    except ValueError:  # no phrase is common enough
        return []
    agreeing = occurs @ np.eye(len(predictor.task.labels))[answers]  # (phrases, labels)
    label, precision = agreeing.argmax(1), agreeing.max(1) / agreeing.sum(1)
    sure = wilson(agreeing.max(1), agreeing.sum(1))[0] >= LEAST_PRECISION
    # In a common class, any word looks precise. A keyword must also halve the errors of guessing that class.
    sure &= 1 - precision <= (1 - np.bincount(answers)[label] / len(answers)) / 2
    uncovered, phrases = table.votes.counts == 0, vectorizer.get_feature_names_out()
    found: list[Suggestion] = []
    for kind in np.tile(np.unique(label[sure]), count):
        gains = (occurs @ (uncovered & (answers == kind)).astype(int)) * (sure & (label == kind))
        if gains[best := gains.argmax()] >= FEWEST_ROWS and len(found) < count:
            hits = occurs[[best]].indices
            name = predictor.task.labels[kind]
            found.append(Suggestion(phrases[best], name, int(uncovered[hits].sum()), float(precision[best])))
            uncovered[hits] = False
    return found


def suggest_rows(predictor: Predictor, dataset: Dataset, count: int = 50) -> list[int]:
    """Return the rows to label next: the centres of `count` clusters of those that the student is least sure of."""
    from sklearn.cluster import KMeans

    _require_classifier(predictor)
    _, table = predictor.encode(dataset, with_votes=False)
    view = infer(predictor.student.model, table, np.ones(len(table), bool))
    top = view.logits.softmax(1).topk(2).values.numpy()
    points = view.embeddings.numpy()
    distinct = np.unique(points.round(4), axis=0, return_index=True)[1]
    unsure = distinct[np.argsort((top[:, 0] - top[:, 1])[distinct], kind="stable")][: UNSURE_POOL * count]
    if len(unsure) <= count:
        return sorted(unsure.tolist())
    clusters = KMeans(count, n_init=1, random_state=0).fit(points[unsure])
    distances = np.where(clusters.labels_[:, None] == np.arange(count), clusters.transform(points[unsure]), np.inf)
    return sorted(set(unsure[distances.argmin(0)].tolist()))
