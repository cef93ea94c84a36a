"""Finding and reading texts and images, and splitting rows that have them."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from samples import class_folders, patch, reviews
from tables import customers

from ensemble_automator import InputError
from ensemble_automator.data import pictures
from ensemble_automator.data.pictures import read_pictures
from ensemble_automator.data.prose import text_keys, words_of
from ensemble_automator.experiments.plan import make_plan
from ensemble_automator.models.imagery import Imagery, descriptors

GREY = np.add.outer(np.arange(20) * 8, np.arange(30) * 3).astype(np.uint8)


def read(source, **settings):
    return make_plan(source, {"backbone": "none", "embeddings": "none"} | settings).data


def kinds(data):
    return {column.name: column.kind for column in data.schema.features}


def seen(*files):
    """The pixels that a CNN would be given."""
    found = pd.Series(read_pictures([str(file) for file in files]))
    return Imagery.from_pictures(found).pixels(found)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't BUY\tit!\r\n€5", ["don", "'", "t", "buy", "it", "!", "€", "5"]),
        ("Очень хорошо.", ["очень", "хорошо", "."]),
        ("很好 ＯＫ", ["很", "好", "ok"]),  # noqa: RUF001
        ("बहुत अच्छा", ["बहुत", "अच्छा"]),
        ("cafe\u0301\x00bar", ["café", "bar"]),
        ("  ", None),
    ],
)
def test_words_in_any_script(text, words):
    assert words_of(pd.Series([text], dtype="str")).to_pylist() == [words]


def test_free_text_is_told_from_names_codes_and_long_categories():
    rng = np.random.default_rng(0)
    frame = customers(300).assign(
        review=reviews()["review"].mask(rng.random(300) < 0.3),
        chinese=["".join(rng.choice(list("这个东西很好不太差我们喜欢"), 20)) for _ in range(300)],
        full_name=[f"Anna Maria Smith{n}" for n in range(300)],
        answer=rng.choice(["I strongly agree with the statement above", "I do not agree with it at all"], 300),
    )
    found = kinds(read(frame, target="churn"))
    assert [found.get(name) for name in frame.columns[-4:]] == ["text", "text", None, "category"]
    assert kinds(read(frame, target="churn", text="ANSWER", ignore="review")).keys() == found.keys() - {"review"}
    with pytest.raises(InputError, match="another role"):
        read(frame, target="churn", text="review", ignore="review")


@pytest.mark.parametrize("by", [{}, {"groups": "shop"}, {"time": "day"}])
def test_a_repeated_text_never_straddles_two_parts(by):
    once = reviews(400)
    frame = pd.concat([once, once[:150].assign(review=once["review"].str.upper() + "  ", price=1.0)], ignore_index=True)
    data = read(frame.assign(shop=frame.index // 5, day=frame.index), target="mood", ignore="stars", **by)
    train, calibration, test = (set(text_keys(rows.features["review"])) for rows in data.parts.values())
    assert not (train & calibration or train & test or calibration & test)
    assert len(train | calibration | test) == 400
    if not by:
        assert pd.Series(data.folds).groupby(text_keys(data.train.features["review"]).array).nunique().max() == 1


def test_every_way_of_saving_an_image_gives_the_same_pixels(tmp_path):
    image, turned = Image.fromarray(GREY), Image.Exif()
    turned[0x0112] = 6
    image.save(tmp_path / "grey.png")
    for mode in ("RGB", "RGBA", "LA", "P"):
        image.convert(mode).save(tmp_path / f"{mode}.png")
    image.convert("CMYK").save(tmp_path / "cmyk.tif")
    image.save(tmp_path / "really-bmp.jpg", "BMP")
    image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=turned)
    image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.tif", exif=turned)
    Image.fromarray(GREY.astype(np.uint16) * 257).save(tmp_path / "sixteen.png")
    files = sorted(tmp_path.iterdir())
    stack = seen(*files)
    assert stack.shape == (10, 1, 30, 30)
    assert [file.name for file, own in zip(files, stack, strict=True) if not np.array_equal(own, stack[0])] == []
    assert {(own.width, own.height) for own in read_pictures(list(map(str, files)))} == {(30, 20)}


def test_twelve_bits_in_sixteen_keep_their_contrast_and_transparency_is_white(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "eight.png")
    Image.fromarray((GREY * (4095 / 255)).round().astype(np.uint16)).save(tmp_path / "twelve.png")
    Image.new("RGBA", (30, 20), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    eight, twelve, clear = seen(*(tmp_path / f"{name}.png" for name in ("eight", "twelve", "clear")))
    assert np.array_equal(eight, twelve)
    assert clear.min() == 255


def test_the_real_originals_read_as_their_reduced_copies(real_data):
    originals = sorted((real_data / "covid_ct_originals").rglob("*.[pj]*"))
    reduced = [next((real_data / "covid_ct").glob(f"CT_*/{file.name}")) for file in originals]
    stack = seen(*originals, *reduced).mean(axis=1)
    assert len(originals) == 14
    assert np.abs(stack[:14] - stack[14:]).mean(axis=(1, 2)).max() < 4


def test_broken_and_oversized_files_are_named(tmp_path, monkeypatch):
    class_folders(tmp_path)
    whole = (tmp_path / "top/scan0-t000.png").read_bytes()
    (tmp_path / "top/cut.png").write_bytes(whole[:100])
    (tmp_path / "top/empty.jpg").touch()
    with pytest.raises(InputError, match=r"cut\.png: .*truncated.*empty\.jpg"):
        read(tmp_path)
    monkeypatch.setattr(pictures, "MAX_PIXELS", 100)
    with pytest.raises(InputError, match=r"t000\.png: it has more than 100 pixels"):
        seen(tmp_path / "top/scan0-t000.png")


def test_large_originals_are_held_small_and_opened_once(tmp_path, monkeypatch):
    Image.fromarray(GREY).resize((3000, 2000)).save(tmp_path / "0.jpg")
    for number in range(1, 12):
        (tmp_path / f"{number}.jpg").write_bytes((tmp_path / "0.jpg").read_bytes())
    opened, real = [], Image.open
    monkeypatch.setattr(Image, "open", lambda path, **how: opened.append(path) or real(path, **how))
    tracemalloc.start()
    found = read_pictures([str(file) for file in tmp_path.iterdir()] * 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(opened), {own.pixels.shape for own in found}, found[0].width) == (12, {(224, 224)}, 3000)
    assert peak < 3000 * 2000


def test_class_folders_with_clutter_and_with_their_own_parts(tmp_path):
    class_folders(root := tmp_path / "archive/data")
    (root / "top/notes.txt").write_text("none")
    (root / "top/._scan0-t000.png").write_bytes(b"\0")
    (root / "top/scan0-t001.png").rename(root / "top/no suffix")
    data = read(tmp_path / "archive")
    assert (data.rows_read, data.target.classes, kinds(data)) == (120, ["bottom", "top"], {"image": "image"})
    for name, each, seed in (("Train", 60, 0), ("val", 30, 1), ("TEST", 10, 2)):
        class_folders(tmp_path / "parts" / name, each, seed)
    Image.open(tmp_path / "parts/TEST/top/scan2-t000.png").convert("RGB").save(tmp_path / "parts/Train/top/copy.bmp")
    data = read(tmp_path / "parts")
    assert [set(rows.ids["image"].str.split("/").str[0]) for rows in data.parts.values()] == [
        {"Train"},
        {"val"},
        {"TEST"},
    ]
    assert [len(rows) for rows in data.parts.values()] == [120, 60, 20]
    assert "1 rows are left out" in " ".join(data.notes)
    with pytest.raises(InputError, match="no class's folder"):
        read(root / "top")


def test_a_table_of_paths_keeps_a_patient_on_one_side(tmp_path):
    files = sorted(class_folders(tmp_path / "scans").rglob("*.png"))
    paths = [f"scans\\{file.parent.name}\\{file.name}" for file in files]
    frame = pd.DataFrame({"file": paths, "patient": np.arange(120) // 2, "finding": [f.parent.name for f in files]})
    frame.to_csv(tmp_path / "list.csv", index=False)
    data = read(tmp_path / "list.csv", target="finding", groups="patient")
    assert (kinds(data), data.schema.ids) == ({"file": "image"}, ["file", "patient"])
    assert sum(len(set(rows.groups)) for rows in data.parts.values()) == 60
    files[7].unlink()
    with pytest.raises(InputError, match=r"row 9, column 'file'.*b007.*names no file"):
        read(tmp_path / "list.csv", target="finding")


def test_descriptors_mean_what_they_say():
    pixels = np.zeros((2, 1, 9, 9), np.uint8)
    pixels[0, :, :3, :3], pixels[1] = 255, 51
    found = {name: own.tolist() for name, own in descriptors(pixels).items()}
    assert (found["brightness_top_left"], found["brightness_centre"]) == ([100, 20], [0, 20])
    assert found["brightness"] == pytest.approx([100 / 9, 20])
    assert found["contrast"] == pytest.approx([100 * np.sqrt(8) / 9, 0])
    assert found["texture"][0] > found["texture"][1] == found["texture_bottom_right"][0] == 0


def test_the_audit_leaves_out_a_restated_target_and_says_how_to_keep_it():
    frame = reviews().drop(columns="stars").assign(mood_num=lambda f: (f["mood"] == "good") * 1)
    assert "--keep mood_num" in read(frame, target="mood").omitted["mood_num"]
    assert "mood_num" in kinds(read(frame, target="mood", keep="mood_num"))


def test_the_audit_notices_when_the_format_gives_the_class_away(tmp_path):
    assert read(class_folders(tmp_path)).audit == []
    rng = np.random.default_rng(0)
    for file in (tmp_path / "top").iterdir():
        patch("top", rng).convert("RGBA").save(file)
    assert "predict the class of 100.0% of the test images" in read(tmp_path).audit[0]


@pytest.mark.parametrize("target", ["churn", "spend"])
def test_the_audit_names_the_columns_that_differ_in_the_test_rows(target):
    frame, later = customers(1500), customers(400, seed=1)
    assert read(frame, target=target, test=later).audit == []
    (finding,) = read(frame, target=target, test=later.assign(income=2 * later["income"], city="Oslo")).audit
    assert "differ from the calibration rows in city, income." in finding.replace("income, city", "city, income")
