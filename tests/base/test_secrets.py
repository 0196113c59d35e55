from hypothesis import given
from hypothesis import strategies as st

from orchestra._base.secrets import Secrets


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
