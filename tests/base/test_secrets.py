import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra._base.secrets import Secrets, named_as_secret


def holding(*values):
    secrets = Secrets()
    for value in values:
        secrets.add(value)
    return secrets


@given(st.text("abc.*(\\", min_size=6).filter(lambda text: "*" not in text), st.text("xyz "))
def test_a_long_secret_is_masked_wherever_text_is_stored(secret, around):
    text = around + secret + around
    stored = {"message": text, "failures": {"while measuring": {text: 1}}, "options": {"device": text}}
    assert repr(secret)[1:-1] not in repr(holding(secret).mask(stored))


def test_a_short_secret_spares_the_words_that_it_happens_to_equal():
    stored = {"verdict": "pass", "device": "CPU", "message": 'passed "CPU"', "options": {"device": "CPU"}}
    masked = stored | {"message": 'passed "***"', "options": {"device": "***"}}
    assert holding("pass", "CPU").mask(stored) == masked


@pytest.mark.parametrize("around", ["{}\n", " {}\r\n", "-----\n{}\n-----", "{}\\x", 'é"{}', "a\t{}  b"])
def test_a_secret_is_masked_in_every_form(around):
    body = "0123abcd" * 4
    secret = around.format(body)
    escaped = [json.dumps(secret), repr(secret), ascii(secret), json.dumps(repr(secret))]
    cut = [f"{secret[:24]}...", f"{json.dumps(secret)[:28]}…"]
    for text in [*escaped, *cut, *secret.splitlines(), " ".join(secret.split())]:
        assert body[:8] not in holding(secret).mask_text(f"given {text} here")


def test_a_name_says_whether_a_setting_is_secret():
    secret = (
        "key api_token apiKey APIKEY license_key Licence ep.acme.password client-secret cache_encryption_key"
    )
    ordinary = "max_tokens tokenizer_path eos_token_id cache_key cacheKey KEY_CACHE_PRECISION keyframe tuning"
    assert [name for name in f"{secret} {ordinary}".split() if named_as_secret(name, "x")] == secret.split()
    assert not named_as_secret("check_licence", True)
