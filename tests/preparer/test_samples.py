"""Pictures, sound, text and labelled arrays as `data`."""

import json
import zipfile

import numpy as np
import onnx
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from guessing import feed, plan, refused, said
from orchestra._base.findings import RefusedError
from orchestra._config.schema import SessionConfig
from orchestra._data.pictures import read_picture
from orchestra._data.samples import open_samples
from orchestra._data.tables import read_table
from orchestra._graph.model import read_model
from orchestra._inputs.data import list_files
from orchestra._inputs.sample_feeds import SampleFeeds

PLAIN = {"scale": 1}
RED = (200, 30, 10)
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "good", "bad", "film", "café"]


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model(tmp_path):
    def write(inputs, body="y = Constant<value_floats=[1.0, 2.0]>()", outputs="float[2] y"):
        text = f'<ir_version: 8, opset_import: ["" : 17]> g ({inputs}) => ({outputs}) {{ {body} }}'
        onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
        return read_model(tmp_path / "m.onnx")

    return write


@pytest.fixture
def write(tmp_path):
    def save(name, content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Image.Image):
            content.save(path)
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return path

    return save


@pytest.fixture
def photos(write):
    for name in ("cat/1", "cat/2", "cat/10", "dog/1", "dog/2", "dog/3"):
        write(f"photos/{name}.png", Image.new("RGB", (12, 8), RED))
    write("photos/cat/._1.png", b"litter")
    write("photos/Thumbs.db", b"litter")
    return "photos"


@pytest.fixture
def bert(model, write):
    special = {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]}
    vocabulary = {"type": "WordLevel", "vocab": {w: i for i, w in enumerate(WORDS)}, "unk_token": "[UNK]"}
    parts = {"pre_tokenizer": {"type": "Whitespace"}, "post_processor": special, "model": vocabulary}
    write("tokenizer.json", {"version": "1.0", "added_tokens": [], **parts})
    return model("int64[n,s] input_ids, int64[n,s] attention_mask, int64[n,s] token_type_ids")


def opened(model, data, **keys):
    return open_samples(model, SessionConfig(model="m", data=data, **keys))


def test_subfolders_label_pictures_and_a_stated_few_are_fed(model, photos):
    net = model("float[1,3,4,4] x")
    samples = opened(net, photos, preprocess=PLAIN, classes=["Dog, hound", "cat"])
    assert [sample.name for sample in samples][:3] == ["cat/1.png", "cat/2.png", "cat/10.png"]
    assert samples.class_indices == [1, 1, 1, 0, 0, 0]
    assert samples.description == "6 pictures from photos, 2 classes"
    assert len(plan(net, data=photos, preprocess=PLAIN).feeds) == 4
    assert "use 2 of them (verify.samples): cat/1.png, dog/1.png" in said(
        net, data=photos, preprocess=PLAIN, verify={"samples": 2}
    )


@pytest.mark.parametrize(
    ("declared", "shape", "colour"),
    [
        ("float[n,3,4,6]", (1, 3, 4, 6), np.s_[0, :, 0, 0]),
        ("uint8[2,4,6,3]", (2, 4, 6, 3), np.s_[1, 0, 0]),
        ("float16[3,4,6]", (3, 4, 6), np.s_[:, 0, 0]),
        ("float[n,3,h,w]", (1, 3, 8, 12), np.s_[0, :, 0, 0]),
    ],
)
def test_the_graph_gives_the_layout_and_the_size(model, photos, declared, shape, colour):
    pixels = feed(model(f"{declared} x"), data=photos, preprocess=PLAIN | {"channels": "bgr"})["x"]
    assert (pixels.shape, tuple(pixels[colour])) == (shape, RED[::-1])


def test_each_size_in_dims_gets_its_own_batches(model, photos):
    planned = plan(model("float[n,3,4,4] x"), data=photos, preprocess=PLAIN, dims={"n": [1, 3]})
    assert [each.shapes["x"][0] for each in planned.feeds] == [1, 1, 1, 1, 3, 3]


def test_a_letterbox_keeps_the_proportions(model, photos):
    table = {"letterbox": 114, "scale": "1/2", "mean": 7, "deviation": [1, 2, 4]}
    pixels = feed(model("float[1,3,6,6] x"), data=photos, preprocess=table)["x"]
    assert pixels[0, 0, :, 0].tolist() == [50, 93, 93, 93, 93, 50]
    assert pixels[0, :, 2, 2].tolist() == [93, 4, -0.5]


def test_an_input_that_arrives_quantised_is_normalised_first(model, photos):
    text = """<ir_version: 8, opset_import: ["" : 17]> g (uint8[1,3,4,4] x) => (float[1,3,4,4] y)
        <float step = {2}, uint8 zero = {128}> { y = DequantizeLinear(x, step, zero) }"""
    onnx.save(onnx.parser.parse_model(text), "q.onnx")
    pixels = feed(read_model("q.onnx"), data=photos, preprocess={"scale": 1, "mean": 100})["x"]
    assert pixels[0, :, 0, 0].tolist() == [178, 93, 83]


def test_a_normalisation_is_never_guessed(model, photos, write):
    net = model("float[1,3,4,4] x")
    assert "[defaults.preprocess]" in str(refused(net, data=photos))
    assert "how pixels are scaled" in str(refused(net, data=photos, preprocess={"mean": 0.5}))
    write("preprocessor_config.json", {"size": 4, "do_normalize": True})
    assert "lacks 'image_mean'" in str(refused(net, data=photos))
    write("preprocessor_config.json", {"size": 4, "do_normalize": False, "do_thumbnail": True})
    assert "does not do do_thumbnail" in str(refused(net, data=photos))
    assert "no effect on pictures" in str(refused(net, data=photos, preprocess={"tokens": 4}))
    assert "the model takes 4x4" in str(refused(net, data=photos, preprocess=PLAIN | {"crop": 5}))


def test_timms_settings_are_scaled_to_the_models_size(model, photos, write):
    settings = {"input_size": [3, 8, 8], "crop_pct": 0.5, "interpolation": "bicubic"}
    write("export/config.json", {"pretrained_cfg": settings | {"mean": [0.5] * 3, "std": [0.25] * 3}})
    samples = opened(model("float[1,3,4,4] x"), photos, preprocess="export")
    assert samples.preprocessing.startswith("shorter side resized to 8 (bicubic), centre 4x4 kept")
    np.testing.assert_allclose(samples.inputs(0)["x"][0, :, 0, 0], (np.array(RED) / 255 - 0.5) * 4, 1e-6)


@pytest.mark.parametrize(("listed", "stored"), [("cafe\u0301", "caf\xe9"), ("caf\xe9", "cafe\u0301")])
def test_a_table_finds_a_file_however_its_accents_are_written(model, write, listed, stored):
    write(f"set/{stored}.png", Image.new("RGB", (2, 2), RED))
    write("set/metadata.csv", f"file_name,label\n{listed}.png,1")
    samples = opened(model("float[1,3,1,1] x"), "set", preprocess={"scale": 1, "channels": "BGR"})
    assert (samples[0].label, tuple(samples.inputs(0)["x"].ravel())) == ("1", RED[::-1])


def test_timms_oblong_size_is_covered_in_proportion(model, write):
    settings = {"input_size": [3, 2, 8], "crop_pct": 1.0, "interpolation": "nearest", "mean": [0], "std": [1]}
    write("export/config.json", {"pretrained_cfg": settings})
    pixels = np.arange(64, dtype=np.uint8).reshape(8, 8)
    write("wide/a.png", Image.fromarray(pixels))
    samples = opened(model("float[1,3,2,8] x"), "wide", preprocess="export")
    np.testing.assert_allclose(samples.inputs(0)["x"][0, 0] * 255, pixels[3:5], 1e-6)


@pytest.mark.parametrize(
    ("name", "picture", "shown"),
    [
        ("grey.png", Image.new("L", (2, 2), 90), (90, 90, 90)),
        ("palette.png", Image.new("RGB", (2, 2), RED).quantize(), RED),
        ("clear.png", Image.new("RGBA", (2, 2), (0, 0, 0, 0)), (255, 255, 255)),
        ("half.png", Image.new("LA", (2, 2), (0, 128)), (127, 127, 127)),
        ("deep.png", Image.fromarray(np.full((2, 2), 90 * 257, np.uint16)), (90, 90, 90)),
        ("print.tif", Image.new("RGB", (2, 2), RED).convert("CMYK"), RED),
    ],
)
def test_a_picture_reads_as_a_viewer_shows_it(write, name, picture, shown):
    assert read_picture(write(name, picture)).getpixel((0, 0)) == shown


def test_a_phones_photograph_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture = Image.new("L", (32, 16))
    picture.paste(255, (0, 0, 16, 16))
    picture.save(path := tmp_path / "turned.jpg", exif=exif)
    assert np.asarray(read_picture(path))[[4, 28], 8, 0].tolist() == [255, 0]


def test_every_damaged_picture_is_named_though_it_is_not_among_the_few(model, photos, write, monkeypatch):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8))
    for name in ("photos/dog/8.jpg", "photos/dog/9.png"):
        write(name, write(name, noise).read_bytes()[:-500])
    write("photos/dog/7.jpg", "<html>")
    write("photos/dog/6.png", Image.new("1", (100, 100)))
    monkeypatch.setattr("orchestra._data.pictures.MOST_PIXELS", 5000)
    found = refused(model("float[1,3,4,4] x"), data=photos, preprocess=PLAIN, verify={"samples": 1}).findings
    assert [each.code for each in found] == ["data_too_large", *["data_unreadable"] * 3]
    assert all(
        name in each.message for name, each in zip(("6.png", "7.jpg", "8.jpg", "9.png"), found, strict=True)
    )


def test_labels_that_do_not_fit_are_refused_by_name(model, photos, write):
    net, keys = model("float[1,3,4,4] x"), {"data": photos, "preprocess": PLAIN}
    assert '"dog" of dog/1.png is not one' in str(refused(net, classes=["cat", "dogs"], **keys))
    assert "fits several" in str(refused(net, classes=["cat, dog", "dog, wolf"], **keys))
    assert "names 3 classes" in str(refused(net, classes=["cat", "dog", "owl"], **keys))
    write("photos/loose.png", Image.new("L", (2, 2)))
    assert "loose.png would have no label" in str(refused(net, **keys))
    assert not opened(net, photos, preprocess=PLAIN | {"label_column": False}).labelled


@pytest.mark.parametrize(
    ("folders", "labels"),
    [
        (("zip/val/car", "zip/val/train/more"), ["car", "train"]),
        (("car", "train"), ["car", "train"]),
        (("test", "train"), [None, None]),
    ],
)
def test_folders_that_wrap_or_split_the_data_are_no_labels(model, write, folders, labels):
    for folder in folders:
        write(f"set/{folder}/1.png", Image.new("L", (2, 2)))
    assert [each.label for each in opened(model("float[1,3,4,4] x"), "set", preprocess=PLAIN)] == labels


def test_a_speakers_folder_is_no_transcript(model, write):
    soundfile.write(write("speech/19/198/19-198-1.flac", b""), np.ones(80) / 2, 8000)
    net, table = model("float[1,t] x", "y = Identity(x)", "float[1,t,2] y"), {"sample_rate": 8000}
    assert not opened(net, "speech", preprocess=table).labelled
    write("speech/19/198/19-198.trans.txt", "19-198-1 GOOD DAY\n")
    assert opened(net, "speech", preprocess=table)[0].label == "GOOD DAY"


def test_metadata_labels_pictures_and_may_leave_none_out(model, photos, write):
    net = model("float[1,3,4,4] x")
    table = write("photos/metadata.jsonl", json.dumps({"file_name": "dog\\2.png", "label": 1}))
    assert "cat/1.png" in str(refused(net, data=photos, preprocess=PLAIN))
    samples = opened(net, str(table), preprocess=PLAIN)
    assert ([sample.name for sample in samples], samples.class_indices) == (["dog/2.png"], [1])
    sent = list_files(net, SessionConfig(model="m", data=str(table), preprocess=PLAIN))
    assert sent.by_path == {str(table): [str(table.parent / "dog" / "2.png")]}
    write("photos/metadata.jsonl", json.dumps({"file_name": "dog/4.png", "label": 1}))
    assert 'names "dog/4.png", which does not exist' in str(refused(net, data=photos, preprocess=PLAIN))


def test_the_users_function_makes_the_tensors(model, photos, write):
    net = model("float[1,2] x")
    write(
        "mine.py", "def sizes(path):\n    return [len(open(path, 'rb').read(4)), 0.5]\ndef fails(path): 1 / 0"
    )
    assert feed(net, data=photos, preprocess="mine.py:sizes")["x"].tolist() == [[4, 0.5]]
    assert "on cat/1.png, mine.py:fails raised ZeroD" in str(
        refused(net, data=photos, preprocess="mine.py:fails")
    )
    assert 'Did you mean "sizes"' in str(refused(net, data=photos, preprocess="mine.py:size"))


@pytest.mark.parametrize(
    "content",
    [
        'text,label\n"good, café",1\nbad film,0\n',
        "\ufeffsep=;\r\nReviews;\r\n;\r\n Label ;TEXT;\r\n1,0;good, café;\r\n\r\n0,0;bad film;\r\n;;\r\n",
        "text\tlabel\rgood, café\t1\rtext\tlabel\rbad film\t0".encode("utf-16"),
        'id,text,label\n7, "good, café" ,1.00E+00\n8,bad film,0'.encode("cp1252"),
    ],
)
def test_a_table_as_a_spreadsheet_saves_it_reads_as_a_clean_one(bert, write, content):
    samples = opened(bert, str(write("t.csv", content)))
    assert [sample.text for sample in samples] == ["good, café", "bad film"]
    assert samples.class_indices == [1, 0]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("text,review,label\na,b,1", '"text" and "review"'),
        ("text,label,class\na,1,1", '"label" and "class"'),
        ("good film,1\nbad film,0", "which column"),
        ("id,label\n7,1", "which column"),
        ("text,label\ngood, film,1", "line 2"),
        ('text,label\ngood,1\n"bad,0\nfilm,1', "line 3"),
        ("text,label\n,1", 'nothing under "text"'),
        ("text,label\ngood,1\nbad,", "t.csv:3 would have no label"),
        ("text,label\n", "no row"),
        (b"PK\x03\x04\x00\x00", "is not text"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(bert, write, content, problem):
    assert problem in str(refused(bert, data=str(write("t.csv", content))))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text('text,;\t"\n\r a', max_size=30))
def test_any_table_is_read_whole_or_refused(tmp_path_factory, content):
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_bytes(f"text,label\n{content}".encode())
    try:
        table = read_table(path, ["text", "label"], [])
    except RefusedError:
        return
    assert sum(cell.count("a") for _, cells in table.rows for cell in cells) == content.count("a")


def test_text_is_tokenised_cut_and_padded_to_the_models_length(bert, write):
    write("lines.txt", "good film\n\nbad bad bad bad film\n")
    samples = opened(bert, "lines.txt", dims={"s": 5})
    made = samples.inputs(0, 1)
    assert [sample.name for sample in samples] == ["lines.txt:1", "lines.txt:3"]
    assert made["input_ids"].tolist() == [[2, 4, 6, 3, 0], [2, 5, 5, 5, 3]]
    assert made["attention_mask"].tolist() == [[1, 1, 1, 1, 0], [1] * 5]
    write("pairs.csv", "premise,hypothesis\ngood,bad film")
    assert feed(bert, data="pairs.csv")["token_type_ids"].tolist() == [[0, 0, 0, 1, 1, 1]]


def test_inputs_that_no_sample_gives_are_derived_for_each(bert, model, write):
    net = model("int64[1,s] input_ids, int64[1,s] position_ids")
    config = SessionConfig(model="m", data=str(write("lines.txt", "good\ngood bad film")))
    feeds = SampleFeeds(net, config, open_samples(net, config))
    assert [feeds(i)["position_ids"].tolist() for i in (0, 1)] == [[[0, 1, 2]], [[0, 1, 2, 3, 4]]]
    assert not plan(net, data=config.data).synthetic


def test_beside_real_ids_there_is_one_segment(bert):
    np.savez("ids.npz", input_ids=np.arange(30)[None])
    assert not feed(bert, data="ids.npz")["token_type_ids"].any()
    assert feed(bert, dims={"s": 30})["token_type_ids"].any()


def test_stereo_sound_at_any_rate_becomes_the_models_mono(model, write):
    tone = np.sin(np.arange(44_100) * 2 * np.pi * 100 / 44_100)
    write("clips/a.txt", "one\r\ntone\r\n")
    soundfile.write("clips/a.wav", np.stack([tone * 0.8, tone * 0.2], axis=1), 44_100)
    net, table = model("float[1,t] audio, int64 sr"), {"sample_rate": 8000}
    samples = opened(net, "clips", preprocess=table)
    assert samples[0].label == "one tone"
    wanted = np.sin(np.arange(8000) * 2 * np.pi * 100 / 8000) / 2
    np.testing.assert_allclose(samples.inputs(0)["audio"][0, 200:-200], wanted[200:-200], atol=1e-3)
    assert feed(net, data="clips", preprocess=table)["sr"] == 8000
    assert "sample_rate = " in str(refused(net, data="clips"))
    assert "lasts 1 s" in str(refused(net, data="clips", preprocess=table, dims={"t": 4000}))
    write("clips/a.wav", write("clips/a.txt", "").with_suffix(".wav").read_bytes()[:9000])
    assert "cut short" in str(refused(net, data="clips", preprocess=table))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
def test_an_arrays_first_axis_counts_its_labelled_samples(model, save, order):
    rows = np.arange(30, dtype=np.float32).reshape(10, 3).copy(order)
    save("set.npz", images=rows, labels=np.arange(10) % 2)
    samples = opened(model("float[n,3] x"), "set.npz")
    assert (len(samples), samples[7].name, samples.class_indices[7]) == (10, "set.npz[7]", 1)
    assert samples.inputs(7)["x"].tolist() == [[21, 22, 23]]
    with zipfile.ZipFile("set.npz", "a") as archive, archive.open("x.npy", "w") as file:
        np.save(file, rows)
    assert '"images"' in str(refused(model("float[n,3] x"), data="set.npz"))


def test_an_unlabelled_array_is_split_only_if_the_model_cannot_take_it_whole(model):
    np.save("rows.npy", np.ones((10, 3), np.float32))
    assert feed(model("float[n,3] x"), data="rows.npy")["x"].shape == (10, 3)
    assert (
        len(opened(model("float[1,3] x"), "rows.npy")) == len(opened(model("float[3] x"), "rows.npy")) == 10
    )
    assert "would have no effect" in str(refused(model("float[n,3] x"), data="rows.npy", preprocess=PLAIN))
    np.save("labels.npy", np.zeros(9, int))
    assert "labels.npy has 9" in str(refused(model("float[n,3] x"), data=["rows.npy", "labels.npy"]))
