import orchestra_webgpu as plugin
import pytest

from orchestra.plugin import ABSENT, Device, Host, Settings
from orchestra.testing import assumed_hosts, check_plugin

GPU = Device(provider=plugin.RUNTIME_NAME, type="GPU")


def test_the_contract_holds():
    check_plugin("webgpu")


@pytest.mark.parametrize("host", assumed_hosts(GPU), ids=lambda host: host.system)
def test_a_boolean_reaches_the_provider_as_a_digit(host):
    settings = Settings(device="GPU", options={"enableInt64": True})
    (entry,) = plugin.orchestra_translate_options(settings, host).chain
    assert (entry.options, entry.devices) == ({"enableInt64": "1"}, (GPU,))


def test_a_software_adapter_is_not_taken_for_a_gpu():
    host = Host(devices=(Device(provider=plugin.RUNTIME_NAME, type="CPU"),))
    assert [finding.code for finding in plugin.orchestra_validate(Settings(device="GPU"), host)] == [ABSENT]
