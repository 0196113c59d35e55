"""What a session's layers, and sessions side by side, come to."""

import numpy as np
import pytest

from orchestra._base.findings import RefusedError
from orchestra._config.candidates import candidates
from orchestra._config.loading import from_dict, parse_override

DENORMALS = {"session_config": {"session.set_denormal_as_zero": True}}


def config(*overrides, defaults=None, sessions=None, **tables):
    tables |= {"defaults": {"model": "m.onnx", **(defaults or {})}, "sessions": sessions or {"s": {}}}
    return from_dict(
        tables, ".", "c", "c", [parse_override(o) if isinstance(o, str) else o for o in overrides]
    )


@pytest.mark.parametrize(
    ("own", "overrides", "expected"),
    [
        (["errors == 0"], [], ["p50 < 1ms", "max < 1s", "errors == 0"]),
        ("median < 2ms", [], ["max < 1s", "median < 2ms"]),
        (["max > 1us", "max < 2s"], [], ["p50 < 1ms", "max > 1us", "max < 2s"]),
        ([], [], []),
        ([], ["require=load < 1s", "require=errors == 0"], ["load < 1s", "errors == 0"]),
        ("load < 1s", ["require=max < 3s", "s.require=load < 2s"], ["p50 < 1ms", "max < 3s", "load < 2s"]),
        ("load < 1s", ["require=[]", "require=min < 1s", "s.require=p90 < 1s"], ["min < 1s", "p90 < 1s"]),
    ],
)
def test_limits_add_up_and_one_on_the_same_metric_replaces(own, overrides, expected):
    made = config(
        *overrides, defaults={"require": ["p50 < 1ms", "max < 1s"]}, sessions={"s": {"require": own}}
    )
    assert (made.sessions["s"].require, made.warnings) == (expected, ())


def test_a_matrix_and_a_stand_in_keep_the_sessions_limits():
    defaults = {"require": "errors == 0", "if_missing": {"provider": "cpu", "require": "max < 9s"}}
    made = config(defaults=defaults, matrix={"require": ["max < 1s", "max < 2s"]})
    limits = [case.sessions["s"].require for case in made.matrix.cases]
    assert limits == [["errors == 0", "max < 1s"], ["errors == 0", "max < 2s"]]
    assert candidates(config(defaults=defaults).sessions["s"])[1].require == ["errors == 0", "max < 9s"]


def test_a_malformed_limit_is_not_hidden_by_a_later_one():
    with pytest.raises(RefusedError, match="needs a unit"):
        config("require=errors == 0", sessions={"s": {"require": "max < 1"}})


def test_numpys_numbers_and_arrays_count_as_pythons():
    made = config(
        (("dims", "N"), np.int32(2)), (("matrix", "threads"), np.arange(1, 3)), (("profile",), np.True_)
    )
    assert [case.sessions["s"].threads for case in made.matrix.cases] == [1, 2]
    assert (made.sessions["s"].dims, made.sessions["s"].profile) == ({"N": 2}, True)
    with pytest.raises(RefusedError, match="whole number"):
        config((("dims", "N"), np.float32(2.5)))


@pytest.mark.parametrize("keys", [DENORMALS, {"if_missing": DENORMALS}])
def test_sessions_in_one_process_must_agree_on_denormals(keys):
    sessions = {"plain": {}, "flush": keys}
    with pytest.raises(RefusedError, match=r"flush.*set_denormal_as_zero.*whole process"):
        config(sessions=sessions)
    assert config(sessions=sessions, run={"isolation": "process"})
    assert config(sessions=sessions, defaults=DENORMALS)


def test_threads_between_nodes_are_in_use_where_a_matrix_varies_the_mode():
    modes = {"session_options": {"execution_mode": ["sequential", "parallel"]}}
    made = config("session_options.inter_op_num_threads=2", matrix=modes)
    assert [each.code for each in made.warnings] == ["not_used"]
