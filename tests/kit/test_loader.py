import contextlib

import pytest

from orchestra._base.findings import CrashedError, RefusedError
from orchestra._commands.providers import survey
from orchestra._engine import chooser
from orchestra._engine.signals import run_blocking
from orchestra._providers.discovery import find_plugin
from orchestra._providers.provider import Provider
from orchestra.plugin import Host, ModelInfo, Settings


def hook(signature, body="pass"):
    return f"@hookimpl\ndef {signature}:\n    {body}\n"


def use():
    provider = Provider(find_plugin("acme"))
    with contextlib.ExitStack() as stack:
        provider.open_provider(stack, Settings())
    provider.validate(Settings(), ModelInfo(), Host())
    return provider.translate(Settings(), ModelInfo(), Host())


TRANSLATE = "orchestra_translate_options()"
MISTAKES = {
    "misspelt": (hook("orchestra_valdiate()"), 'Did you mean "orchestra_validate"?'),
    "misspelt prefix": (hook("orchesta_validate()"), 'Did you mean "orchestra_validate"?'),
    "no prefix": (hook("translate_options()"), 'Did you mean "orchestra_translate_options"?'),
    "newer hook": (hook("orchestra_rank_kernels()"), "Upgrade orchestra-ort"),
    "unmarked": ("def orchestra_validate(): pass", "orchestra_validate without @hookimpl"),
    "unknown argument": (hook("orchestra_validate(setings)"), 'Did you mean "settings"?'),
    "default": (hook("orchestra_validate(host=None)"), '"host" a default'),
    "keyword-only": (hook("orchestra_validate(*, host)"), '"host" keyword-only'),
    "kwargs": (hook("orchestra_validate(**given)"), "**given"),
    "async": ("@hookimpl\nasync def orchestra_validate(): pass", "orchestra_validate async"),
    "async context": (
        "@hookimpl\n@contextlib.asynccontextmanager\nasync def orchestra_open_session(): yield",
        "orchestra_open_session async",
    ),
    "hook twice": (
        hook("orchestra_validate()") + "@hookimpl(specname='orchestra_validate')\ndef more(): pass",
        "orchestra_validate twice",
    ),
    "option twice": (
        "OPTIONS = (Option(name='a', type='int'), Option(name='b', type='int', aliases=('a',)))",
        'option name "a" twice',
    ),
    "option type": ("OPTIONS = (Option(name='a', type='float'),)", "options[0].type is 'float'"),
    "missing comma": ("OPTIONS = (Option(name='a', type='string', choices=('x')),)", "choices is str"),
    "wrong result": (hook(TRANSLATE, "return {}"), "gave dict from orchestra_translate_options"),
    "wrong field": (
        hook(TRANSLATE, "return Translation(chain=(ChainEntry(name='A', options={'n': 1}),))"),
        "Translation.chain[0].options['n'] is int, not str",
    ),
    "one finding": (
        hook("orchestra_validate()", "return Finding(code='a', message='b')"),
        "a list of Finding",
    ),
    "bare generator": (hook("orchestra_open_provider()", "yield ProviderSetup()"), "contextmanager"),
    "newer name": ("from orchestra.plugin import Telemetry", "needs a newer Orchestra"),
    "newer attribute": ("import orchestra.plugin; orchestra.plugin.Telemetry", "needs a newer Orchestra"),
    "newer field": ("Device(provider='A', type='NPU', watts=3)", "needs a newer Orchestra"),
    "misspelt name": ("from orchestra.plugin import Setings", 'Did you mean "Settings"?'),
    "exit": ("raise SystemExit(3)", "SystemExit"),
}


@pytest.mark.parametrize(("source", "words"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_explained_under_the_distributions_name(install, source, words):
    install(source)
    with pytest.raises(CrashedError) as raised:
        use()
    assert words in str(raised.value)
    assert '"acme" (acme-kit 1.2)' in str(raised.value)


def test_every_mistake_in_the_declarations_is_reported_at_once(install):
    install(hook("orchestra_valdiate()") + hook("orchestra_open_session(plan=None)"))
    with pytest.raises(CrashedError) as raised:
        use()
    assert len(raised.value.findings) == 2


def test_a_plugin_must_describe_itself(install):
    install(describe=False)
    with pytest.raises(CrashedError, match="has no orchestra_describe_provider"):
        use()


def test_an_optional_hook_of_a_newer_orchestra_is_allowed(install):
    install("@hookimpl(optionalhook=True)\ndef orchestra_rank_kernels(kernels): pass")
    assert use().chain[0].name == "CPUExecutionProvider"


def test_a_name_claimed_twice_names_both_distributions(install):
    install()
    install(distribution="other-kit")
    with pytest.raises(RefusedError, match=r"acme-kit 1\.2 and other-kit 1\.2"):
        find_plugin("acme")


@pytest.mark.parametrize(
    ("requires", "words"),
    [
        ("orchestra-ort>=99", "needs a newer Orchestra"),
        ("Orchestra_ORT[cuda] (==99.*)", "needs a newer Orchestra"),
        ("orchestra-ort<0.0.1", "needs another release"),
        ("orchestra-ort>=>1", "cannot be read"),
    ],
)
def test_an_unmet_requirement_is_refused_before_the_import(install, requires, words):
    install("raise AssertionError", requires=requires)
    with pytest.raises(RefusedError, match=rf"acme-kit 1\.2.*{words}"):
        find_plugin("acme")


@pytest.mark.parametrize(
    "requires", ["orchestra-ort>=0.1", "orchestra-ort>=99; extra == 'next'", "orchestra-ort-extras>=99"]
)
def test_a_requirement_that_is_met_or_does_not_apply_is_no_obstacle(install, requires):
    install(requires=requires)
    assert find_plugin("acme").distribution == "acme-kit"


@pytest.mark.slow
def test_providers_outlives_plugins_that_print_exit_crash_or_hang(install, monkeypatch):
    sources = {
        "prints": """print('{"protocol": 1, "event": "done"}')""",
        "exits": "os._exit(0)",
        "crashes": "os.abort()",
        "hangs": "time.sleep(600)",
    }
    for name, source in sources.items():
        install(source, name=name, distribution=f"{name}-kit")
    monkeypatch.setattr("orchestra._commands.providers.installed_names", lambda: ["cpu", *sources])
    monkeypatch.setattr(chooser, "_IMPORT_TIMEOUT_S", 5.0)
    statuses = {status.name: status for status in run_blocking(lambda stop: survey(None, stop))[1]}
    assert statuses["cpu"].status == statuses["prints"].status == "present"
    for name in ("exits", "crashes", "hangs"):
        assert statuses[name].status == "broken"
        assert f"{name}-kit 1.2" in statuses[name].findings[0].message
