import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra._base.findings import RefusedError
from orchestra._config.candidates import candidates
from orchestra._config.json_schema import json_schema
from orchestra._config.loading import from_dict, load, parse_override
from orchestra._config.runtime_keys import SESSION_OPTIONS
from orchestra._config.schema import RunConfig, SessionConfig
from orchestra._config.writing import to_toml

FULL = """
[run]
duration = "1h0m1s"
warmup = "10 requests"
[defaults]
provider = "OpenVINOExecutionProvider"
device = "NPU"
memory = "Pinned"
if_missing = [{ device = "CPU" }, { provider = "cpu", model = "small.onnx" }]
session_config.session.intra_op.allow_spinning = true
dims.batch = 2
[sessions.a]
model = "modèle 1.onnx"
session_config."session.intra_op.allow_spinning" = false
raw_options.token = { env = "TOKEN" }
dims.N = { min = 1, max = 9, count = 3 }
optimization = 99
session_options.execution_mode = "Parallel"
inputs.x = { range = [0, 1.5] }
verify = { against = "b", rtol = 1, inputs.x.file = "x.npy" }
require = "p99 < 2s"
python = "python3"
[sessions.b]
model = "builtin:resnet"
"""


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "ship.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def refusals(*arguments):
    with pytest.raises(RefusedError) as caught:
        load(*arguments)
    return caught.value.findings


def test_spellings_are_normalised(saved, tmp_path):
    session = load(saved(FULL)).sessions["a"]
    assert (session.provider, session.memory, session.optimization) == ("openvino", "pinned", "all")
    assert session.dims == {"batch": 2, "N": [1, 5, 9]}
    assert session.session_config == {"session.intra_op.allow_spinning": "0"}
    assert session.verify.inputs["x"].file == str(tmp_path / "x.npy")
    assert session.python == "python3"


def test_config_survives_json_and_toml(saved):
    config = load(saved(FULL))
    for table in (config.run, *config.sessions.values()):
        assert type(table).model_validate(table.model_dump(mode="json")) == table
    assert load(saved(to_toml(config))) == config


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_any_encoding_and_line_end(saved, encoding, newline):
    assert load(saved(FULL.replace("\n", newline).encode(encoding))) == load(saved(FULL))


def test_stand_ins_apply_to_the_original(saved, tmp_path):
    found = candidates(load(saved(FULL)).sessions["a"])
    assert [(each.provider, each.device, each.memory) for each in found] == [
        ("openvino", "NPU", "pinned"),
        ("openvino", "CPU", "pinned"),
        ("cpu", None, "host"),
    ]
    assert found[2].model == str(tmp_path / "small.onnx")


def test_every_fault_is_reported_once_where_it_was_written(saved):
    text = """
        run = { duration = 1, requests = 2 }
        defaults = { treads = 2, if_missing = [{ memory = "pined" }] }
        sessions.a = { model = "a", concurrency = true, inputs.x = { value = nan, range = [0, 1] } }
        sessions.b = { verify.against = "b", session_options.enable_mem_pattern = 1 }
        sessions.nul.model = "a"
    """
    findings = refusals(saved(text))
    assert sorted(finding.key for finding in findings) == [
        "defaults.if_missing[0].memory",
        "defaults.treads",
        "run.requests",
        "sessions.a.concurrency",
        "sessions.a.inputs.x.range",
        "sessions.a.inputs.x.value",
        "sessions.b.model",
        "sessions.b.session_options.enable_mem_pattern",
        "sessions.b.verify.against",
        "sessions.nul",
    ]
    assert any('Did you mean "threads"?' in finding.hint for finding in findings)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("", "empty"),
        (b"\x08\x07\x12\x00", "binary"),
        ('\nmodel = "C:\\Users\\a"', "line 2"),
        ('model = "C:\\Users\\a"', "Windows path"),
        ('sessions.a.model = "models\\new.onnx"', "control character"),
        ("model = \u201ca\u201d", "typographic"),
        pytest.param("#" * (2**20 + 1), "1 MiB", id="large"),
        pytest.param("a." * 100_000 + "a = 1", "nested", id="long key"),
        pytest.param("a = " + "[" * 100_000, "nested", id="deep list"),
        (
            'sessions.a = { model = "a", dims.N = { min = 1, max = 999, count = 999 }, dims.M = [1, 2] }',
            "1024",
        ),
    ],
)
def test_bad_file_names_its_cause(saved, content, reason):
    [finding] = refusals(saved(content))
    assert reason in finding.message + finding.hint


def test_missing_file_and_folder_differ(tmp_path):
    assert refusals(tmp_path)[0].code == "config_is_folder"
    assert refusals(tmp_path / "a.toml")[0].code == "config_missing"


def test_overrides_beat_the_file(saved):
    texts = ["run.requests=5", "provider=cpu", "dims.N=3", "b.threads=2"]
    config = load(saved(FULL), [parse_override(text) for text in texts])
    a, b = config.sessions.values()
    assert (config.run.duration, config.run.requests) == ("auto", 5)
    assert (a.device, a.if_missing, a.dims["N"], a.threads, b.threads) == (None, [], 3, None, 2)
    assert {each.key for each in config.warnings} == {
        "defaults.device",
        "defaults.memory",
        "sessions.a.raw_options",
    }


def test_model_alone_is_one_session(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "env/bin").mkdir(parents=True)
    (tmp_path / "env/bin/python").touch()
    config = load("Net.ONNX", [(("model", "python"), "env")])
    assert (config.name, config.sessions["model"].python) == ("Net", str(tmp_path / "env/bin/python"))


@pytest.mark.parametrize(
    ("key", "value", "hint"),
    [
        ("session.disable_prepaking", 1, '"session.disable_prepacking"'),
        ("session.disable_prepacking", "true", "no quotes"),
        ("ep.CUDAExecutionProvider.a", 1, '"ep.cudaexecutionprovider.a"'),
        ("ep.cudaexecutionprovidr.a", 1, '"ep.cudaexecutionprovider.a"'),
    ],
)
def test_an_entry_that_the_runtime_would_ignore_is_refused_but_a_providers_own_is_not(key, value, hint):
    entries = {key: value, "ep.x.context_enable": 1, "ep.cudaexecutionprovider.b": 1}
    [finding] = refusals("a.onnx", [(("session_config",), entries)])
    assert hint in finding.hint


@given(st.text())
def test_override_value_is_toml_or_text(text):
    assert parse_override(f'a."b=c"={text}')[0] == ("a", "b=c")


KEYS = st.sampled_from([*SessionConfig.model_fields, "env", "min", "file", "value", "against"])
VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | st.dates(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


@pytest.mark.parametrize("key", SessionConfig.model_fields)
@given(value=VALUES)
def test_any_value_is_refused_or_round_trips(key, value):
    try:
        session = from_dict({"sessions": {"a": {"model": "m", key: value}}}, ".", "", "").sessions["a"]
    except RefusedError as error:
        assert error.findings
    else:
        assert SessionConfig.model_validate(json.loads(session.model_dump_json())) == session


def test_session_options_exist_in_the_runtime():
    import onnxruntime

    assert [name for name in SESSION_OPTIONS if not hasattr(onnxruntime.SessionOptions, name)] == []


def test_json_schema_describes_every_key():
    definitions = json.loads(json.dumps(json_schema()))["$defs"]
    for table in (RunConfig, SessionConfig):
        properties = definitions[table.__name__]["properties"]
        assert [key for key in table.model_fields if not properties[key].get("description")] == []


def overridden(*texts):
    return "a.onnx", [parse_override(text) for text in texts]


@pytest.mark.parametrize("content", ["", b"\x08\x07\x12\x00", "[run"])
def test_bad_file_is_named(saved, content):
    assert "ship.toml" in refusals(saved(content))[0].message


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("options = { encryption_key = abc123, target = 1 }", "options = ***"),
        ('licence = "x,abc123', "licence = ***"),
        ('password "abc123"', "password ***"),
        ("[sessions.a.options]\nunlock = abc123", "unlock = ***"),
        ("[sessions.a.options]\nabc123==", ""),
        ('token = """\nfirst\nabc123\\x\n"""', ""),
        ("token = '''\nabc123", ""),
        ("[run]\nduration = 30s", "duration = 30s"),
    ],
)
def test_line_that_does_not_parse_is_shown_without_its_secret(saved, text, shown):
    [finding] = refusals(saved(text))
    assert shown in finding.hint and "abc123" not in finding.hint + finding.message


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        pytest.param(f"rate={10**400}", "1,000,000", id="huge rate"),
        ("rate=1e-300", "1 a day"),
        ('concurrency="2"', "Remove the quotes"),
        ('run_config.""=1', "empty"),
        ("session_options.use_per_session_threads=false", "cannot be false"),
    ],
)
def test_value_that_could_only_fail_later_is_refused(text, reason):
    [finding] = refusals(*overridden(text))
    assert reason in finding.message + finding.hint


def test_argument_that_is_not_utf8_is_refused():
    with pytest.raises(RefusedError, match="UTF-8"):
        parse_override("model=caf\udce9.onnx")
    assert refusals("a.onnx", [(("threads",), "\udce9")])[0].key == "threads"


@pytest.mark.parametrize(
    ("texts", "code"),
    [
        (["run.max_duration=30", "run.requests=5"], "not_used"),
        (["dims.N=2", "dims.N=3"], "override_dropped"),
        (["session_options.inter_op_num_threads=4"], "setting_ignored"),
        (["session_config.session.banana=1"], "setting_ignored"),
        (["session_options.profile_file_prefix=p"], "not_used"),
        (["session_options.enable_profiling=true"], "profiler_timed"),
        (["session_config.banana=1"], "unknown_entry"),
        (["session_config.session.disable_prepacking=true", "run.max_duration=5"], None),
        (["session_options.inter_op_num_threads=4", "session_options.execution_mode=parallel"], None),
    ],
)
def test_setting_that_would_not_do_what_it_says_gets_a_warning(texts, code):
    assert [each.code for each in load(*overridden(*texts)).warnings] == [code] * bool(code)


def test_stored_config_gains_no_warning(saved):
    assert load(saved(to_toml(load(*overridden("run.requests=5"))))).warnings == ()


def test_every_path_is_relative_to_the_config_with_either_slash(saved, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/a.onnx").touch()
    text = r"sessions.a = { model = 'sub\a.onnx', session_options.optimized_model_filepath = 'b.onnx' }"
    session = load(saved(text)).sessions["a"]
    assert session.model == str(tmp_path / "sub/a.onnx")
    assert session.session_options == {"optimized_model_filepath": str(tmp_path / "b.onnx")}
