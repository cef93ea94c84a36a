"""What the library takes, what it refuses, and that a row's answer is its own."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LinearRegression

from ensemble_automator import InputError, InputWarning
from ensemble_automator import conformal as cp
from ensemble_automator.conformal.scores import SCORES

RNG = np.random.default_rng(0)
P = RNG.multinomial(64, RNG.dirichlet([1, 1, 1], 600)) / 64  # exact in every float type
Y = RNG.multinomial(1, P).argmax(axis=1)
FORMS = {
    "list": lambda a: a.tolist(),
    "float16": lambda a: a.astype(np.float16),
    "float32": lambda a: a.astype(np.float32),
    "longdouble": lambda a: a.astype(np.longdouble),
    "big-endian": lambda a: a.astype(">f8"),
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=0)[::2],
    "frame": pd.DataFrame,
    "nullable frame": lambda a: pd.DataFrame(a, index=np.arange(len(a))[::-1]).astype("Float64"),
    "tensor": lambda a: torch.tensor(a, requires_grad=True),
    "bfloat16": lambda a: torch.tensor(a, dtype=torch.bfloat16),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_container_gives_the_same_answer(form):
    def answers(form):
        c, r = cp.ConformalClassifier("aps").calibrate(form(P), Y), cp.ConformalRegressor()
        r.calibrate(form(P[:, 0]), form(P[:, 1]), difficulty=form(P[:, 2] + 1))
        intervals = r.predict_interval(form(P[:, 0]), difficulty=form(P[:, 2] + 1))
        return (
            c.p_values(form(P)),
            c.predict_set(form(P)),
            intervals,
            cp.VennAbers().calibrate(form(P), Y).predict_proba(form(P)),
        )

    assert all(map(np.array_equal, answers(form), answers(np.copy), strict=True))


@pytest.mark.parametrize(
    "classes",
    [["b", "a", "c"], [7, -1, 10**12], [0.5, 1.5, 2.5], ["x", 1, (2, 3)], list(pd.date_range("2020", periods=3))],
)
@pytest.mark.parametrize("form", [list, pd.Series, lambda labels: pd.Series(labels, dtype="category")])
def test_labels_of_any_type(classes, form):
    c = cp.ConformalClassifier(by_class=True, classes=classes).calibrate(P, form([classes[y] for y in Y]))
    assert np.array_equal(
        c.p_values(P), cp.ConformalClassifier(by_class=True).calibrate(P, torch.tensor(Y)).p_values(P)
    )


@pytest.mark.parametrize("names", [["b", "a", "c"], [2, 0, 1]])
def test_a_frames_columns_are_matched_by_name(names):
    frame, labels, expected = (
        pd.DataFrame(P, columns=names),
        np.array(names)[Y],
        cp.ConformalClassifier().calibrate(P, Y),
    )
    for c in (
        cp.ConformalClassifier().calibrate(frame, labels),
        cp.ConformalClassifier(classes=names).calibrate(frame[sorted(names, reverse=True)], labels),
    ):
        assert c.classes_ == names
        assert np.array_equal(c.p_values(frame[sorted(names)]), expected.p_values(P))
    with pytest.raises(InputError, match="'z'"):
        c.p_values(frame.rename(columns={names[0]: "z"}))


def test_names_count_after_an_array_and_as_a_file_spells_them():
    named, expected = pd.DataFrame(P, columns=list("abc")), cp.ConformalClassifier().calibrate(P, Y).p_values(P)
    labels, spelt = np.array(list("abc"))[Y], pd.DataFrame(P, columns=list("012"))
    c, v = (kind(classes=list("abc")).calibrate(P, labels) for kind in (cp.ConformalClassifier, cp.VennAbers))
    assert np.array_equal(c.p_values(named[list("cab")]), expected)
    assert np.array_equal(v.predict_proba(named[list("cab")]), v.predict_proba(P))
    c = cp.ConformalClassifier().calibrate(spelt[list("201")], Y)
    assert c.classes_ == [2, 0, 1]
    assert np.array_equal(c.p_values(spelt), expected[:, [2, 0, 1]])


@pytest.mark.parametrize("k", [3, 40, 120])
@pytest.mark.parametrize("name", [*SCORES, "centroid", "knn"])
def test_a_rows_answer_ignores_its_batch_its_order_and_its_shard(name, k):
    rng = np.random.default_rng(0)
    p = rng.dirichlet(np.ones(k), 600)
    labels, order = rng.multinomial(1, p).argmax(axis=1), rng.permutation(600)
    learnt = {"centroid": cp.NearestCentroid, "knn": cp.NearestNeighbours}
    score = (
        learnt[name].from_rows(p[:200], labels[:200], classes=range(k), distance="cosine") if name in learnt else name
    )
    c = cp.ConformalClassifier(score).calibrate(p[200:], labels[200:])
    for call in (c.predict_set, c.p_values, pickle.loads(pickle.dumps(c)).p_values):
        whole = call(p)
        assert np.array_equal(call(p[order]), whole[order])
        for shards in (7, 600):
            assert np.array_equal(np.concatenate([call(shard) for shard in np.array_split(p, shards)]), whole)
        assert call(p[:0]).shape == (0, k)


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("k", [2, 10, 200])
@pytest.mark.parametrize(
    ("cells", "message"),
    [([np.nan, 1], "NaN"), ([np.inf, 0], "infinity"), ([2, -1], "logits"), ([0.4, 0.4], "sum to 1")],
)
def test_a_bad_row_is_named_by_every_path(score, k, cells, message):
    p = np.full((100_000 // k, k), 1 / k)
    c = cp.ConformalClassifier(score).calibrate(p[:20], [0] * 20)
    p[-3], p[-3, -2:] = 0, cells
    for call in (c.predict_set, c.p_values, lambda p: c.calibrate(p, np.zeros(len(p), int))):
        with pytest.raises(InputError, match=f"Row {len(p) - 3} .*{message}"):
            call(p)


def classifier(**options):
    return cp.ConformalClassifier().calibrate(P, Y, **options)


def regressor(**options):
    return cp.ConformalRegressor().calibrate(P[:, 0], P[:, 1], **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cp.ConformalClassifier().calibrate(P[:2], [0, "cat"]), "'cat', in row 1"),
        (lambda: cp.ConformalClassifier().calibrate(P[:2], [0, None]), "Row 1 of labels is blank"),
        (lambda: cp.ConformalClassifier().calibrate(P[:2], pd.Series([0, None], dtype="Int64")), "Row 1 of labels"),
        (lambda: cp.ConformalClassifier().calibrate(P[:1], [0, 1]), "1 rows but 2 labels"),
        (lambda: cp.ConformalClassifier().calibrate(P, np.eye(3)[Y]), "one entry for each row"),
        (lambda: cp.ConformalClassifier(classes=["a", "b"]).calibrate(P, Y), "3 columns for the 2 classes"),
        (lambda: cp.ConformalClassifier(classes=[0, 1, 1]).calibrate(P, Y), "repeats"),
        (lambda: cp.ConformalClassifier("apps").calibrate(P, Y), "Did you mean 'aps'"),
        (lambda: cp.ConformalClassifier("knn").calibrate(P, Y), "NearestNeighbours.from_rows"),
        (lambda: cp.ConformalClassifier(lambda p: p * np.nan).calibrate(P, Y), "row 0 is NaN"),
        (lambda: cp.ConformalClassifier(lambda p: p[1:]).calibrate(P, Y), "599 rows of scores"),
        (lambda: cp.ConformalClassifier().p_values(P), "calibrate"),
        (lambda: classifier().p_values(P[0]), "shape"),
        (lambda: classifier().p_values([[0.5, 0.5]]), "2 columns for the 3 classes"),
        (lambda: classifier().p_values([[0.5, 0.5, 0], [1]]), "array of numbers"),
        (lambda: classifier().p_values(np.ma.masked_equal(P, 0)), "NaN"),
        (lambda: classifier().predict_set(P, 90), "between 0 and 1"),
        (lambda: classifier(groups=[np.nan] * 600), "Row 0 of groups is blank"),
        (lambda: classifier(segments=Y).predict_set(P), "segments="),
        (lambda: classifier().predict_set(P, weights=Y), "weights="),
        (lambda: classifier(weights=-Y), "0 or more"),
        (lambda: classifier(weights=np.full(600, 1e307)), "at most"),
        (lambda: classifier().p_values(list(torch.tensor(P, requires_grad=True))), "array of numbers"),
        (lambda: cp.CrossConformalClassifier(LinearRegression(), folds=600).fit(P, np.arange(600) < 600), "alone"),
        (lambda: classifier(groups=Y, weights=P[:, 0]), "whole group's"),
        (lambda: cp.RAPS(penalty=-1), "0 or more"),
        (lambda: cp.NearestCentroid.from_rows(P - 1, Y, distance="jaccard"), "Row 0 of features is negative"),
        (lambda: cp.NearestNeighbours.from_rows(P, Y)(P[:, :2]), "had 3 features"),
        (lambda: cp.ConformalRegressor().predict_interval([1.0]), "calibrate"),
        (lambda: regressor().predict_interval([1, np.nan]), "Row 1 of predictions"),
        (lambda: regressor().predict_interval(P[:, :2]), "had 1 at calibration"),
        (lambda: regressor(difficulty=Y), "above 0"),
        (lambda: regressor(difficulty=Y + 1).predict_interval([1]), "difficulty="),
        (lambda: regressor(difficulty=Y + 1).predict_interval([1, np.inf], difficulty=[1, 1]), "Row 1 of predictions"),
        (lambda: cp.CrossConformalRegressor(LinearRegression()).fit(P, Y, groups=Y), "5 folds but only 3 groups"),
        (lambda: cp.CrossConformalClassifier(LinearRegression()).fit(P, Y), "predict_proba"),
        (lambda: cp.CrossConformalClassifier(LinearRegression()).predict_set(P), "fit"),
        (lambda: cp.VennAbers().calibrate(P * 5, Y), "logits"),
        (lambda: cp.certify(P[:, 0], Y, 0.9), "not True or False"),
        (lambda: cp.certify(P[:, 0], Y == 0, 95), "between 0 and 1"),
        (lambda: cp.ExchangeabilityMartingale().update([1, np.nan]), "Row 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_user_is_told_where_nothing_can_be_ruled_out():
    c = classifier(segments=["small"] * 5 + ["large"] * 595)
    assert not c.predict_set(P, segments=["large"] * 600).all()
    for segment, message in (("small", "needs 9 .* 'small'"), ("new", "No calibration row is in the segment 'new'")):
        with pytest.warns(InputWarning, match=message):
            assert c.predict_set(P[:1], segments=[segment]).all()
    with pytest.warns(InputWarning, match="row 1, weigh too much"):
        widths = regressor(weights=np.ones(600)).predict_interval([0, 0], weights=[66, 67])[:, 1]
    assert np.isinf(widths).tolist() == [False, True]


def peak(call):
    call()
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("k", [2, 1000])
def test_sets_and_p_values_take_little_memory_beyond_their_output(score, k):
    p = np.asfortranarray(np.random.default_rng(0).dirichlet(np.ones(k), 2_000_000 // k), np.float32)
    c = cp.ConformalClassifier(score).calibrate(p[:100], [0] * 100)
    for call in (c.predict_set, c.p_values):
        out, used = peak(lambda call=call: call(p))
        assert used < out.nbytes + p.nbytes / 2


def test_cv_plus_takes_memory_linear_in_rows():
    x = np.random.default_rng(0).normal(size=(10_000, 3))
    r = cp.CrossConformalRegressor(LinearRegression()).fit(x[:5000, 1:], x[:5000, 0])
    assert peak(lambda: r.predict_interval(x[5000:, 1:]))[1] < 2e6
