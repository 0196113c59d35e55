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


@pytest.fixture
def qnn(monkeypatch):
    """Child processes of this test find Qualcomm's provider and simulator."""
    for name, value in or_skip(rig.qnn_environment).items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def test_provider_library():
    return or_skip(rig.test_provider_library)


@pytest.fixture(scope="session")
def openvino_python():
    return or_skip(rig.interpreter, "openvino")


@pytest.fixture(scope="session")
def old_python():
    return or_skip(rig.interpreter, "old")


@pytest.fixture(scope="session")
def gpu_python():
    return or_skip(rig.interpreter, "gpu")


@pytest.fixture(scope="session")
def cuda_stubs():
    return or_skip(rig.cuda_stubs)


@pytest.fixture(scope="session")
def onnx_test_data():
    return or_skip(rig.onnx_test_data)
