"""The C test provider under VitisAI's name: what arrives, and where the key does not."""

import pytest

from support import SQUARE

pytestmark = pytest.mark.slow

OWN = "ep.vitisaiexecutionprovider."
FORWARDED = f"{OWN}ort_session_config."
KEY, OTHER_KEY = "0123abcd" * 8, "fedc9876" * 8
WAYS = {
    "option": {"options": {"encryption_key": KEY}},
    "old spelling": {"options": {"encryptionKey": KEY}},
    "raw option": {"raw_options": {"encryption_key": KEY}},
    "session entry": {"session_config": {f"{OWN}encryption_key": KEY}},
}


@pytest.fixture
def vitisai(test_provider_library, monkeypatch):
    monkeypatch.setenv("TEST_EP_REPORT", '{"nodeStat": [{"opType": "Mul", "device": "NPU"}]}')
    return {"provider": "vitisai", "library": str(test_provider_library)}


@pytest.fixture
def echo(tmp_path, monkeypatch):
    """Gives the entries that the provider has received since the last call."""
    path = tmp_path / "echo.txt"
    monkeypatch.setenv("TEST_EP_ECHO_FILE", str(path))

    def take():
        lines = path.read_text(encoding="utf-8").splitlines()
        path.unlink()
        return dict(line.split("=", 1) for line in lines)

    return take


def assert_hidden(outcome, folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert {"config.toml", "result.json", "log.jsonl"} <= {path.name for path in files}
    texts = {path.name: path.read_text(encoding="utf-8", errors="replace") for path in files}
    texts |= {"stdout": outcome.stdout, "stderr": outcome.stderr}
    assert not [name for name, text in texts.items() if KEY[:12] in text or OTHER_KEY[:12] in text]


def assert_all_forwarded(received):
    entries = {key: value for key, value in received.items() if not key.startswith(OWN)}
    forwarded = {key.removeprefix(FORWARDED): value for key, value in received.items() if FORWARDED in key}
    assert forwarded == entries


def test_session_entries_arrive_prefixed_in_a_run(project, vitisai, echo):
    entries = {"session.intra_op.allow_spinning": "0", f"{OWN}target": "X2"}
    outcome = project.run(SQUARE, dims={"N": 3}, session_config=entries, **vitisai).expect(0)
    received = echo()
    assert received[f"{FORWARDED}session.intra_op.allow_spinning"] == "0"
    assert received[f"{OWN}target"] == "X2"
    assert_all_forwarded(received)
    assert outcome.session["nodes"] == {"VitisAIExecutionProvider": 1}
    assert not outcome.said("runtime_warning")


def test_session_entries_arrive_prefixed_in_a_compile_that_then_finds_no_context(project, vitisai, echo):
    entries = {"session.intra_op.allow_spinning": "0"}
    flags = ("--out", "compiled")
    outcome = project.run(SQUARE, command="compile", flags=flags, session_config=entries, **vitisai).expect(1)
    received = echo()
    assert received[f"{FORWARDED}ep.context_enable"] == "1"
    assert received[f"{FORWARDED}session.intra_op.allow_spinning"] == "0"
    assert_all_forwarded(received)
    assert "nothing was compiled" in outcome.stdout
    assert not list(project.folder.glob("compiled/*.onnx"))


@pytest.mark.parametrize("in_stand_in", [False, True])
@pytest.mark.parametrize("way", WAYS)
def test_key_arrives_is_written_nowhere_and_the_stored_config_runs_again(
    project, vitisai, echo, monkeypatch, way, in_stand_in
):
    session = vitisai | WAYS[way] | {"cpu_nodes": "allow"}  # An encrypted model is lent no disk cache.
    if in_stand_in:
        session = {"provider": "generic", "library": "absent.so", "if_missing": [session]}
    config = project.config(run={"requests": 5}, sessions={"s": {"model": project.model(SQUARE), **session}})
    assert_hidden(project.orchestra("run", config, "--out", "first").expect(0), project.folder / "first")
    assert echo()[f"{OWN}encryption_key"] == KEY

    monkeypatch.setenv(f"ORCHESTRA_S_ENCRYPTION{'' if way == 'old spelling' else '_'}KEY", KEY)
    again = project.orchestra("run", "first/config.toml", "--out", "second", "--json").expect(0)
    assert_hidden(again, project.folder / "second")
    assert echo()[f"{OWN}encryption_key"] == KEY


def test_two_keys_are_stored_under_two_names_and_asked_for_by_name(project, vitisai):
    stand_in = vitisai | {"options": {"encryption_key": OTHER_KEY, "cache_dir": "cache"}}
    session = {"provider": "vitisai", "library": "absent.so", "if_missing": [stand_in], **WAYS["option"]}
    assert_hidden(project.run(SQUARE, flags=("--out", "run"), **session).expect(0), project.folder / "run")
    stored = (project.folder / "run/config.toml").read_text(encoding="utf-8")
    assert '"ORCHESTRA_S_ENCRYPTION_KEY"' in stored and '"ORCHESTRA_S_ENCRYPTION_KEY_2"' in stored
    again = project.orchestra("run", "run/config.toml", "--json").expect(2)
    assert "ORCHESTRA_S_ENCRYPTION_KEY" in again.said("unset_variable")


def test_key_is_hidden_when_the_session_itself_names_another_provider(project, vitisai):
    outcome = project.run(SQUARE, flags=("--out", "run"), if_missing=[vitisai], **WAYS["session entry"])
    assert_hidden(outcome.expect(0), project.folder / "run")


def test_key_is_hidden_in_verbose_logs_and_after_a_crash(project, vitisai):
    session = vitisai | WAYS["option"] | {"raw_options": {"crash_after": "1"}}
    outcome = project.run(
        SQUARE, flags=("--out", "run"), session_options={"log_severity_level": 0}, **session
    )
    assert_hidden(outcome.expect(3), project.folder / "run")
    assert "***" in (project.folder / "run/log.jsonl").read_text(encoding="utf-8")


@pytest.mark.parametrize(("key", "status"), [(KEY, 0), (KEY[:-1], 2)])
def test_plan_shows_no_key_from_the_command_line(project, key, status):
    arguments = ["--provider", "vitisai", "--assume-present", "--set", f"options.encryption_key={key}"]
    outcome = project.orchestra("plan", project.model(), *arguments).expect(status)
    assert "encryption_key" in outcome.stdout + outcome.stderr
    assert KEY[:12] not in outcome.stdout + outcome.stderr
