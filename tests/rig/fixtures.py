"""The rig as pytest fixtures. Each skips, with the reason, on a machine that cannot make it."""

import pytest

import rig


def or_skip(make, *arguments):
    try:
        return make(*arguments)
    except rig.Unavailable as reason:
        pytest.skip(str(reason))


@pytest.fixture
def openvino(monkeypatch):
    """Child processes of this test find OpenVINO's CPU device. Gives the variables that were set."""
    environment = or_skip(rig.openvino_environment)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    return environment
