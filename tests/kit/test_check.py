import sys
from importlib.metadata import distribution

import pytest

from orchestra import RefusedError
from orchestra.testing import check_plugin

BUNDLED = sorted(distribution("orchestra-ort").entry_points.select(group="orchestra.providers").names)


def validate(body):
    return f"@hookimpl\ndef orchestra_validate(settings, host):\n    {body}\n"


def opening(hook, *lines):
    body = "".join(f"    {line}\n" for line in lines)
    return f"HELD = []\n@hookimpl\n@contextlib.contextmanager\ndef orchestra_open_{hook}():\n{body}"


NOTE = "return [Finding(code='note', severity='info', message={})]"
BROKEN = {
    "misspelt hook": ("loads", "@hookimpl\ndef orchestra_valdiate(): pass", "not a hook"),
    "wrong type": ("types", validate("return ['no']"), "must give Finding"),
    "writes a file": ("pure", validate("open(__file__ + '.txt', 'w').close()"), "writes"),
    "counts its calls": (
        "repeatable",
        "CALLS = itertools.count()\n" + validate(NOTE.format("str(next(CALLS))")),
        "different results",
    ),
    "takes any table": ("options", "OPTIONS = (Option(name='extra', type='any'),)", "no_such_option"),
    "pre-allocates all": (
        "allocation",
        """
        @hookimpl
        def orchestra_plan_allocation(tensors):
            outputs = {t.name: Placement(preallocate=True) for t in tensors if t.role == "output"}
            return Allocation(inputs={"x": Placement()}, outputs=outputs)
        """,
        "size is not known",
    ),
    "leaks a file": ("release", opening("session", "HELD.append(open(__file__))", "yield"), "leaves behind"),
}
SUBTLER = {
    "dies on import": ("loads", "os.abort()", "acme-kit 1.2"),
    "dies in a hook": ("types", validate("os.abort()"), "calling orchestra_validate"),
    "needs a device": ("types", validate("host.devices[0]"), "IndexError"),
    "raises when absent": ("types", opening("provider", "raise OSError", "yield"), "ProviderSetup(absent"),
    "imports the runtime": ("pure", "import onnxruntime", "imports onnxruntime"),
    "sets a variable": ("pure", validate("os.environ['ACME'] = '1'"), "ACME"),
    "changes its arguments": ("pure", validate("settings.options['a'] = 1"), "changes its arguments"),
    "depends on the process": ("repeatable", validate(NOTE.format("str(os.getpid())")), "another process"),
    "leaks a thread": (
        "release",
        opening("provider", "threading.Thread(target=time.sleep, args=(600,)).start()", "yield"),
        "a thread",
    ),
    "closes the provider's file": (
        "release",
        opening("provider", "HELD.append(open(__file__))", "yield", "HELD.pop().close()")
        + opening("session", "yield", "HELD[-1].close()"),
        "open before it",
    ),
    "releases too early": (
        "release",
        opening("session", "with open(__file__) as file: pass", "yield SessionResources(wait=file.read)"),
        "SessionResources.wait raised",
    ),
    "fails on the hardware": (
        "models",
        "@hookimpl\ndef orchestra_validate_session(): return [Finding(code='a', message='lost the device')]",
        "lost the device",
    ),
}


@pytest.mark.parametrize(
    ("rule", "source", "words"),
    [
        *(pytest.param(*case, id=name) for name, case in BROKEN.items()),
        *(pytest.param(*case, id=name, marks=pytest.mark.slow) for name, case in SUBTLER.items()),
    ],
)
def test_a_broken_plugin_fails_its_rule_and_no_other(install, rule, source, words):
    install(source)
    with pytest.raises(AssertionError) as raised:
        check_plugin("acme")
    lines = str(raised.value).splitlines()
    assert [line.split()[1] for line in lines if line.startswith("fail ")] == [rule]
    assert words in str(raised.value)
    assert "plugin_acme_kit" not in sys.modules


@pytest.mark.parametrize("name", BUNDLED)
def test_a_bundled_plugin_keeps_the_contract(name):
    report = check_plugin(name, models=False)
    assert report.endswith("; skipped: models")


def test_an_option_that_goes_nowhere_gets_a_warning(install):
    translate = "def orchestra_translate_options(): return Translation(chain=(ChainEntry(name='A'),))"
    install(f"OPTIONS = (Option(name='fast', type='bool'),)\n@hookimpl\n{translate}")
    assert 'warning: "fast" changes nothing' in check_plugin("acme", models=False)


def test_a_rule_that_could_not_be_tried_is_skipped_and_not_passed(install):
    install(validate("return [Finding(code='licence', message='no licence is named')]"))
    report = check_plugin("acme", models=False)
    assert "no licence is named" in report and report.endswith("skipped: allocation, models")


def test_without_the_hardware_the_models_are_skipped_with_the_reason(install, project):
    install(opening("provider", "print('noise')", "yield ProviderSetup(absent='no card', hint='Buy one.')"))
    result = project.orchestra("plugin", "check", "acme", "--json").expect(0).result
    models = result["rules"].pop("models")
    assert models["verdict"] == "skipped" and "no card" in models["findings"][0]["message"]
    assert {rule["verdict"] for rule in result["rules"].values()} == {"pass"}
    assert (result["verdict"], result["plugin"]) == ("pass", "acme-kit 1.2")


def test_a_broken_rule_exits_with_1(install, project):
    install(requires="orchestra-ort>=99")
    assert "needs a newer Orchestra" in project.orchestra("plugin", "check", "acme").expect(1).stdout


@pytest.mark.parametrize(
    ("name", "overrides", "words"),
    [
        ("cpuu", {}, 'Did you mean "cpu"'),
        ("cpu", {"rate": 5}, "no use"),
        ("cpu", {"options.a": 1}, "no option"),
    ],
)
def test_bad_usage_is_refused(name, overrides, words):
    with pytest.raises(RefusedError, match=words):
        check_plugin(name, overrides=overrides)


@pytest.mark.slow
def test_models_are_verified_on_the_cpu_and_nothing_is_left_behind(project):
    assert project.orchestra("plugin", "check", "cpu").expect(0).stdout.count("verified: ") == 3
    assert not list(project.folder.iterdir())


@pytest.mark.slow
def test_models_are_verified_in_each_memory_and_a_declined_one_is_named(test_provider_library):
    report = check_plugin("generic", overrides={"library": str(test_provider_library)})
    assert "verified: a product, in device memory" in report
    assert "not run: a convolution" in report


@pytest.mark.slow
def test_wrong_answers_fail_the_check(test_provider_library):
    with pytest.raises(AssertionError, match=r"fail +models"):
        check_plugin(
            "generic", overrides={"library": str(test_provider_library), "raw_options.corrupt_after": "0"}
        )
