import pytest

SOUND = """
from orchestra.plugin import ProviderInfo, hookimpl

@hookimpl
def orchestra_describe_provider():
    return ProviderInfo(runtime_name="CPUExecutionProvider", summary="A stranger's")
"""
PLUGINS = {
    "unimportable": "import a_module_that_is_not_there",
    "exiting": "import os; os._exit(0)",
    "raising": f"{SOUND}\n@hookimpl\ndef orchestra_open_session():\n    raise ValueError('no luck')",
}


@pytest.fixture(autouse=True)
def broken_plugins(tmp_path, monkeypatch):
    info = tmp_path / "site" / "strangers-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: strangers\nVersion: 1.0\n", encoding="utf-8")
    entries = "".join(f"{name} = plugin_{name}\n" for name in PLUGINS)
    (info / "entry_points.txt").write_text(f"[orchestra.providers]\n{entries}", encoding="utf-8")
    for name, source in PLUGINS.items():
        (info.parent / f"plugin_{name}.py").write_text(source, encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(info.parent))


@pytest.mark.parametrize("name", PLUGINS)
def test_a_broken_plugin_is_reported_by_name(project, name):
    outcome = project.run(provider=name).expect(3)
    assert f'"{name}"' in outcome.said("plugin_error") + outcome.said("crash")


def test_broken_plugins_do_not_affect_the_others(project):
    outcome = project.run(if_missing=[{"provider": "exiting"}, {"provider": "unimportable"}]).expect(0)
    assert outcome.session["requests"] == 20


@pytest.mark.slow
def test_providers_lists_broken_plugins_beside_the_others(project):
    outcome = project.orchestra("providers")
    assert "Traceback" not in outcome.stderr
    for word in (*PLUGINS, "a_module_that_is_not_there", "cpu"):
        assert word in outcome.stdout
