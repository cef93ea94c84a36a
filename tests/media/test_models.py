"""The families for text and images, and the pretrained weights that they start from."""

import pickle
import shutil
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from samples import TELLING, class_folders, reviews, tiny_backbone, tiny_embeddings
from sklearn.feature_extraction.text import TfidfVectorizer

from ensemble_automator import InputError
from ensemble_automator.data.pictures import read_pictures
from ensemble_automator.data.schema import Column
from ensemble_automator.experiments.evaluation import validate
from ensemble_automator.experiments.plan import make_plan
from ensemble_automator.experiments.portfolio import Kinds, candidate, classic
from ensemble_automator.experiments.pretrained import sized, word_vectors
from ensemble_automator.experiments.trial import Order, TrainingRows, run_trial
from ensemble_automator.models import hub
from ensemble_automator.models.encoding import Encoder
from ensemble_automator.models.vocabulary import Vocabulary

FRAME = reviews(160)


@pytest.fixture(scope="module")
def backbone_folder(tmp_path_factory):
    return tiny_backbone(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def rows(tmp_path_factory, backbone_folder):
    """A text and an image that each tell the mood."""
    root = class_folders(tmp_path_factory.mktemp("images"), 160)
    labels = np.where(FRAME["mood"] == "good", "top", "bottom")
    found = read_pictures([f"{root}/{own}/scan0-{own[0]}{at:03}.png" for at, own in enumerate(labels)])
    frame, columns = FRAME.assign(image=found), [Column("review", "text"), Column("image", "image")]
    encoder, backbone = Encoder.from_rows(frame, columns, 2), hub.load_backbone(str(backbone_folder))
    raw = backbone.raw(encoder.imagery, frame["image"])
    assert np.array_equal(backbone.raw(encoder.imagery, frame["image"][5:6]), raw[5:6])
    encoded = replace(encoder(frame)[1], embedding=backbone.fitted(raw).embedding(raw))
    vectors = word_vectors(encoder, None, 0)
    return TrainingRows(encoded, (labels == "top") * 1, np.arange(160) % 2, 2, 0.0, 1.0, 100, 0.9, vectors)


def opening(name):
    return next(own for n in range(12) if (own := candidate(n, 0, 160, Kinds(False, True, True, True))).name == name)


NETWORKS = ["LSTM of 64", "CNN, 2 layers, plain", "CNN, 4 layers"]


@pytest.mark.parametrize("name", [*NETWORKS, "TF-IDF linear", "backbone, kernel head", "backbone, linear head"])
@pytest.mark.parametrize(("n_outputs", "least"), [(1, 0.5), (2, 0.75)])
def test_a_model_learns_repeats_and_ignores_its_batch(rows, name, n_outputs, least):
    rows = rows if n_outputs == 2 else replace(rows, target=2.0 * rows.target - 1, n_outputs=1)
    order = Order(0, opening(name), seed=0, steps=[5, 5])
    fit = run_trial(rows, order)[1]
    assert validate(fit.out_of_fold, rows.target, 0.9)[0]["r2" if n_outputs == 1 else "accuracy"] > least
    assert np.array_equal(run_trial(rows, order)[1].out_of_fold, fit.out_of_fold)
    model = pickle.loads(pickle.dumps(fit.models[0]))
    assert model(rows.encoded.take([37])) == pytest.approx(model(rows.encoded)[[37]], abs=1e-9)
    assert model(rows.encoded.take(np.arange(0))).shape == (0, n_outputs)


def test_a_kernel_head_holds_no_images_embedding(rows):
    (head, _) = run_trial(rows, Order(0, opening("backbone, kernel head"), 0))[1].models
    assert len(head.landmarks) == 80 // 3
    assert np.abs(head.landmarks[:, None] - rows.encoded.embedding).max(axis=2).min() > 0.01


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_stops_when_its_time_is_up(rows, name):
    assert run_trial(rows, Order(0, opening(name), 0, time.time() + 0.001))[0].stopped_at == [1, 1]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_trains_on_cuda(rows, name):
    torch.cuda.reset_peak_memory_stats()
    held, (_, fit) = torch.cuda.max_memory_allocated(), run_trial(rows, Order(0, opening(name), 0), gpu=True)
    assert torch.cuda.max_memory_allocated() > held
    assert (fit.out_of_fold.argmax(axis=1) == rows.target).mean() > 0.9


def test_the_reports_architectures_are_among_the_first_three_trials():
    for kinds in (Kinds(), Kinds(False, text=True), Kinds(False, pixels=True, embedding=True)):
        assert classic(500, kinds) in [candidate(n, 0, 500, kinds) for n in range(3)]


def test_tf_idf_is_scikit_learns():
    texts = FRAME["review"]
    vocabulary = Vocabulary.from_texts(texts, "", 2)
    ours = vocabulary.tf_idf(vocabulary.read(texts))
    plain = TfidfVectorizer(token_pattern=r"\S+", ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit_transform(texts)
    assert ours.shape == plain.shape
    np.testing.assert_allclose((ours @ ours.T).toarray(), (plain @ plain.T).toarray(), atol=1e-6)


def test_the_lstm_reads_no_stop_words_but_keeps_negations():
    vocabulary = Vocabulary.from_texts(pd.Series(["The soup was not hot."] * 2, name="t"), "", 2)
    sequences = vocabulary.sequence(vocabulary.read(pd.Series(["the soup was NOT tepid.", None, "hot " * 10**5])))
    said = [[vocabulary.embedded[at - 1] for at in own if at] for own in sequences]
    assert said == [["soup", "not", ""], [], ["hot"] * 4]


def test_pretrained_vectors_reach_their_words(tmp_path):
    encoder = Encoder.from_rows(FRAME, [Column("review", "text")], 2)
    vectors = word_vectors(encoder, hub.Embeddings(str(tiny_embeddings(tmp_path / "words"))), 0)
    good, bad = (vectors[[1 + encoder.texts[0].embedded.index(word) for word in own], 0] for own in TELLING.values())
    assert abs(good.mean() - bad.mean()) > 10 * max(good.std(), bad.std())


def test_the_default_backbone_comes_from_the_cache_and_fits_the_time_limit(tmp_path, backbone_folder, monkeypatch):
    root = class_folders(tmp_path / "images", side=60)
    without = make_plan(root, {})
    assert (without.config.backbone, without.pretrained.backbone) == ("none", None)
    assert "not in Hugging Face's cache" in " ".join(without.data.notes)

    model = tmp_path / "cache" / f"models--{hub.BACKBONE.replace('/', '--')}"
    shutil.copytree(backbone_folder, model / "snapshots" / ("0" * 40))
    (model / "snapshots" / ("0" * 40) / "preprocessor_config.json").write_text('{"crop_size": {"height": 224}}')
    (model / "refs").mkdir()
    (model / "refs/main").write_text("0" * 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(model.parent))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    plan = make_plan(root, {})
    heavy = replace(plan.pretrained.backbone, weights={"all": np.broadcast_to(0, 22_000_000)})
    limits = (plan.config.model_copy(update={"time_limit": seconds}) for seconds in (None, 20, 1))
    assert [getattr(sized(heavy, plan.data, own, 2, False), "side", None) for own in limits] == [224, 112, None]
    assert "was not used, for lack of time" in plan.data.notes[-1]


def test_a_model_that_the_user_names_must_load(tmp_path, backbone_folder):
    root = class_folders(tmp_path / "images")
    shutil.copytree(backbone_folder, tmp_path / "cut")
    (tmp_path / "cut/model.safetensors").write_bytes(b"cut")
    for settings, message in (
        ({"backbone": "nobody/nothing"}, "nobody/nothing is not a folder"),
        ({"backbone": root}, "has no config.json"),
        ({"backbone": tmp_path / "cut"}, "damaged"),
        ({"embeddings": backbone_folder}, "is for a column of texts"),
    ):
        with pytest.raises(InputError, match=message):
            make_plan(root, settings)
