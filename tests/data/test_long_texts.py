"""Different texts get different vectors, and stored encodings stay as they were."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dbtorch
from dbtorch import DbtorchWarning, storage
from dbtorch.data.text import sentences
from dbtorch.data.text.embedders import choose_embedder, embed_texts, pinned
from dbtorch.data.text.hub import DEFAULT_MODEL
from dbtorch.errors import Terminated
from tests.cli.released import as_released

OPENING = "You are a careful assistant who always answers politely. " * 40
LONG = [f"{OPENING}What is two plus two?", f"{OPENING}Write a poem on the sea."]


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DBTORCH_CACHE", str(tmp_path / "cache"))


def test_a_long_text_is_read_to_its_end_unless_it_was_stored_otherwise():
    texts = [*LONG, "A short one."]
    whole, format_1 = (
        embed_texts(texts, name) for name in (pinned(choose_embedder()), DEFAULT_MODEL)
    )
    assert np.linalg.norm(whole[0] - whole[1]) > 0.05
    np.testing.assert_allclose(format_1[0], format_1[1], atol=1e-5)
    np.testing.assert_allclose(whole[2], format_1[2], atol=1e-5)
    expected = sentences._load(DEFAULT_MODEL, "").encode(texts, normalize_embeddings=True)
    np.testing.assert_allclose(format_1, expected, atol=1e-5)


def test_a_text_that_the_tokenizer_cannot_read_gets_a_warning_each_time():
    for _ in range(2):
        with pytest.warns(DbtorchWarning, match="can't read 2 .* such as .*multilingual"):
            embed_texts(["ช่วยเขียนบทกวี", "คำนวณพื้นที่วงกลม", "Plain English."], choose_embedder())


def test_a_study_stores_the_models_revision(tmp_path):
    from huggingface_hub import hf_hub_download

    dbtorch.Study.create(tmp_path / "s.db", ["a", "b"]).ask(LONG[0])
    with closing(sqlite3.connect(tmp_path / "s.db")) as database:
        form = json.loads(database.execute("SELECT form FROM study").fetchone()[0])
    commit = Path(hf_hub_download(DEFAULT_MODEL, "config.json", local_files_only=True)).parent.name
    assert len(commit) == 40
    assert form["text"] == f"whole:{commit}:{DEFAULT_MODEL}"


def test_a_run_from_format_1_goes_on_with_its_own_encoding(train, monkeypatch):
    pd.DataFrame({"prompt": LONG * 20, "a": [1, 0] * 20, "b": 0.5}).to_csv("t.csv", index=False)
    line = "env=scores env.path=t.csv env.context=[prompt] out=run"
    with monkeypatch.context() as patch:
        patch.setattr(
            "dbtorch.learners.oracle_learner.refitted", lambda *_: (_ for _ in ()).throw(Terminated)
        )
        assert train(line)[0] == 143
    as_released("run", first=True)
    assert train(line, "resume=true")[0] == 0
    (feature,) = storage.load(Path("run/policy.npz"))["encoder"]["features"]
    assert feature["fields"]["embedder"] == DEFAULT_MODEL


def test_the_cpu_is_kept_to_where_a_gpu_is_in_sight(tmp_path, monkeypatch, train):
    import torch

    from dbtorch.core import devices

    def pick(name):
        asked.append(name)
        return torch.device("cpu")

    asked = []
    monkeypatch.setattr(devices, "pick_device", pick)
    monkeypatch.setattr("dbtorch.oracles.tensors.pick_device", pick)
    learner = {"name": "thompson", "device": "cpu"}
    dbtorch.Study.create("s.db", ["a", "b"], learner=learner).ask("Tell me a story.")
    study = dbtorch.Study.open("s.db")
    study.tell(study.ask("Tell me another story.").id, "a")
    study.refit()
    study.predict("And a third one, please.")
    prompts = [f"This is the question with the number {n}." for n in range(9)]
    pd.DataFrame({"prompt": prompts, "a": "x", "b": "y", "winner": "x"}).to_csv(
        "t.csv", index=False
    )
    train("env=battles env.path=t.csv env.context=[prompt] device=cpu horizon=9 out=run")
    dbtorch.load_policy("run").recommend("One that is new to the cache.")
    assert len(asked) > 8
    assert set(asked) == {"cpu"}
    dbtorch.load_policy("run", device="cuda:1").recommend("A second new one.")
    assert asked[-2:] == ["cuda:1", "cuda:1"]
