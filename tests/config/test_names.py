"""`--set` takes the names that exporters write, as typed."""

import pytest

from orchestra._config.overrides import parse_override, sort_overrides


@pytest.mark.parametrize(
    ("text", "table"),
    [
        ("inputs.input:0.shape=[2]", {"inputs": {"input:0": {"shape": [2]}}}),
        ("inputs.input.1.shape=[2]", {"inputs": {"input.1": {"shape": [2]}}}),
        ('inputs."input.1".shape=[2]', {"inputs": {"input.1": {"shape": [2]}}}),
        ("inputs.gpu_0/data.1={shape=[2]}", {"inputs": {"gpu_0/data.1": {"shape": [2]}}}),
        ("inputs.past.0.value.value=0", {"inputs": {"past.0.value": {"value": 0}}}),
        ("inputs.map.value.key=1", {"inputs": {"map": {"value": {"key": 1}}}}),
        ("dims.p2o.DynamicDimension.0=2", {"dims": {"p2o.DynamicDimension.0": 2}}),
        ("dims.past + 1=2", {"dims": {"past + 1": 2}}),
        ("dims.a.b.max=2", {"dims": {"a.b": {"max": 2}}}),
        ("verify.outputs.out.0.atol=1", {"verify": {"outputs": {"out.0": {"atol": 1}}}}),
        ("verify.inputs.x:0.value=1", {"verify": {"inputs": {"x:0": {"value": 1}}}}),
    ],
)
@pytest.mark.parametrize("prefix", ["", "defaults.", "s.", "sessions.s."])
def test_a_name_keeps_its_punctuation(prefix, text, table):
    sorted_ = sort_overrides([parse_override(prefix + text)], ["s"])
    assert (sorted_.sessions.get("s") or sorted_.every_session) == table
