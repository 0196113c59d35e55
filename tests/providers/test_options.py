import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra._providers.options import check_device, check_options, option_text
from orchestra.plugin import Option, ProviderInfo

INFO = ProviderInfo(
    runtime_name="DemoExecutionProvider",
    devices=("CPU", "GPU", "AUTO"),
    options=(
        Option(name="fast", type="bool"),
        Option(name="level", type="int", minimum=0, maximum=5),
        Option(name="workspace", type="size"),
        Option(name="mode", type="string", choices=("Quick", "EXACT")),
        Option(name="cache_dir", type="path", aliases=("cacheDir",)),
        Option(name="skip", type="list"),
        Option(name="extra", type="any"),
        Option(name="key", type="string", secret=True),
    ),
)
VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text() | st.dates(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=4,
)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("fast", True, True),
        ("fast", 0, False),
        ("fast", "True", True),
        ("level", "5", 5),
        ("workspace", "2KiB", 2048),
        ("workspace", 4096, 4096),
        ("mode", "exact", "EXACT"),
        ("skip", "Add, Mul", ["Add", "Mul"]),
        ("skip", ["Add", 2], ["Add", "2"]),
        ("extra", {"a": [1]}, {"a": [1]}),
    ],
)
def test_values_arrive_in_the_option_type(name, value, expected):
    checked, findings = check_options(INFO, {name: value}, ".")
    assert (checked, findings) == ({name: expected}, [])
    assert type(checked[name]) is type(expected)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("fast", 2),
        ("level", True),
        ("level", 1.5),
        ("level", 6),
        ("level", -1),
        ("workspace", "lots"),
        ("mode", "slow"),
        ("cache_dir", ""),
        ("skip", [["Add"]]),
    ],
)
def test_bad_value_is_refused_under_its_key(name, value):
    checked, (finding,) = check_options(INFO, {name: value}, ".")
    assert (checked, finding.key, finding.severity) == ({}, f"options.{name}", "error")


def test_alias_gives_a_path_relative_to_the_config(tmp_path):
    assert check_options(INFO, {"cacheDir": "é c"}, str(tmp_path)) == (
        {"cache_dir": str(tmp_path / "é c")},
        [],
    )


def test_both_spellings_are_refused():
    _, (finding,) = check_options(INFO, {"cacheDir": "a", "cache_dir": "a"}, ".")
    assert finding.code == "duplicate_option"


def test_unknown_option_points_to_the_nearest_and_to_raw_options():
    _, (finding,) = check_options(INFO, {"levle": 1}, ".")
    assert 'Did you mean "level"?' in finding.hint
    assert "raw_options" in finding.hint


def test_secret_stays_out_of_messages():
    _, findings = check_options(INFO, {"key": ["hunter2"], "kee": "hunter2"}, ".")
    assert len(findings) == 2
    assert "hunter2" not in repr(findings)


@given(st.sampled_from([option.name for option in INFO.options]), VALUES)
def test_any_value_is_either_converted_or_refused(name, value):
    checked, findings = check_options(INFO, {name: value}, ".")
    assert len(checked) + len(findings) == 1


@pytest.mark.parametrize(
    ("device", "expected"),
    [(None, "CPU"), ("gpu", "GPU"), ("gpu.1", "GPU.1"), ("auto:gpu,cpu", "AUTO:gpu,cpu")],
)
def test_device_kind_is_matched_in_any_case(device, expected):
    assert check_device(INFO, device) == (expected, [])


@pytest.mark.parametrize("device", ["TPU", "GPU.", "GPU1", ":"])
def test_unknown_device_lists_the_known(device):
    _, (finding,) = check_device(INFO, device)
    assert finding.key == "device"
    assert "CPU, GPU, AUTO" in finding.hint


def test_device_is_unchecked_when_the_plugin_lists_none():
    assert check_device(ProviderInfo(runtime_name="Demo"), "odd") == ("odd", [])


def test_option_text_is_what_the_runtime_reads():
    values = [True, False, 3, ["a", "b"], {"a": True}]
    assert [option_text(value) for value in values] == ["1", "0", "3", "a,b", '{"a": true}']
