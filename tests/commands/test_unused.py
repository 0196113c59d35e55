"""A command that cannot honour a key or a flag says so."""


def test_verify_names_the_keys_and_flags_of_a_timed_run(project):
    keys = {"require": ["p99 < 1ns"], "rate": 5, "run": {"seed": 1}}
    said = project.run(command="verify", flags=["--duration", "3s"], **keys).expect(0).said("not_used")
    assert all(key in said for key in ("run.duration", "sessions.s.require", "sessions.s.rate"))
    assert "seed" not in said


def test_verify_refuses_a_config_that_turns_every_check_off(project):
    assert "sessions.s.verify" in project.run(command="verify", verify=False).expect(2).said(
        "nothing_to_verify"
    )


def test_verify_names_a_session_that_it_leaves_unchecked(project):
    model = project.model()
    config = project.config(sessions={"a": {"model": model}, "b": {"model": model, "verify": False}})
    assert "sessions.b" in project.orchestra("verify", config, "--json").expect(0).said("not_verified")


def test_a_random_model_can_be_compared_with_itself(project):
    model = project.model("(float[N,4] x) => (float[N,4] y) { y = RandomUniformLike(x) }")
    done = project.orchestra("compare", model, model, "--max-duration", "0.1s", "--json").expect(4)
    assert done.result["comparison"]["rounds"] == 1
