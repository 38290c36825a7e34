import os

os.environ["HF_EVALUATE_OFFLINE"] = "1"
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"
os.environ.setdefault("OMP_NUM_THREADS", "1")

from functools import cache

import pytest


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Return the folder of a tiny random encoder of some architecture."""
    from toys import save_tiny

    return cache(lambda kind="bert", dropout=0.1: save_tiny(kind, tmp_path_factory.mktemp(kind), dropout))


def _saved(model, folder, tagging):
    from toys import sentences, topics, trained

    trainer = trained(model, folder, tagging, {"clean_steps": 80})
    trainer.evaluate((sentences if tagging else topics)(30, 3), metric_key_prefix="test")
    trainer.save_model()
    return folder


@pytest.fixture(scope="session")
def classifier(tiny, tmp_path_factory):
    """The output folder of a finished classification run."""
    return _saved(tiny(), tmp_path_factory.mktemp("classifier"), tagging=False)


@pytest.fixture(scope="session")
def tagger(tiny, tmp_path_factory):
    """The output folder of a finished tagging run."""
    return _saved(tiny(), tmp_path_factory.mktemp("tagger"), tagging=True)
