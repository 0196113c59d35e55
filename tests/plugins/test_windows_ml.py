"""Windows ML's catalogue, through a stand-in for `windowsml`. tests/system has the real one, under Wine."""

import pytest

from orchestra_generic import windows_ml

STAND_IN = """
import enum, pathlib
State = enum.Enum("State", "Ready NotReady NotPresent")
class Provider:
    version, library_path = "1.8.7", ""
    def __init__(self, name, state):
        self.name, self.ready_state = name, state
    def ensure_ready(self):
        if self.ready_state == State.NotPresent:
            pathlib.Path(__file__).with_name("downloaded").touch()
        self.ready_state, self.library_path = State.Ready, self.name + ".dll"
class EpCatalog:
    def find_all_providers(self):
        return [Provider("NvTensorRtRtxExecutionProvider", State.NotReady), Provider("Far", State.NotPresent)]
"""
find = windows_ml.find.__wrapped__


@pytest.fixture
def catalogue(tmp_path, monkeypatch):
    (tmp_path / "windowsml.py").write_text(STAND_IN, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return tmp_path


def test_an_installed_provider_is_found_in_any_letter_case_with_its_version(catalogue):
    name = "NvTensorRTRTXExecutionProvider"
    setup = find(name)
    assert setup.libraries == {name: "NvTensorRtRtxExecutionProvider.dll"}
    assert setup.facts[f"Windows ML {name}"] == "1.8.7"
    assert not (catalogue / "downloaded").exists()


def test_nothing_is_downloaded_unasked(catalogue):
    setup = find("Far")
    assert "has not downloaded it" in setup.absent and setup.hint.endswith("Far --download")
    assert not (catalogue / "downloaded").exists()
    assert "offers no Other" in find("Other").absent


def test_a_catalogue_that_crashes_is_an_absence(catalogue):
    (catalogue / "windowsml.py").write_text("import os; os._exit(5)", encoding="utf-8")
    assert find("Far").absent.endswith("cannot be read: exit status 5")
