"""Which answers are checked, and which of those are kept to be judged."""

import itertools
import math
import time
from collections import Counter
from unittest.mock import Mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestra._protocol.answers import Feed
from orchestra._worker.load.order import feed_order
from orchestra._worker.watch.sampler import Sampler, _gaps
from orchestra._worker.watch.sieve import FirstAnswer, Sieve

FIRST = np.array([-np.inf, 0, 1, 2, 3], "float32")


def sifted(*answers):
    sieve, yardstick = Sieve(), FirstAnswer(0, {"y": FIRST}, ("y",))
    for answer in answers:
        sieve.sift(0, yardstick, {"y": answer})
    return sieve


@settings(derandomize=True, max_examples=40, deadline=None)
@given(shapes=st.integers(1, 5), samples=st.integers(2, 9))
def test_no_request_repeats_the_last_and_lanes_are_out_of_step(shapes, samples):
    feeds = [Feed(label="", path="", sample=sample) for sample in range(samples) for _ in range(shapes)]
    orders = [feed_order(feeds, lane) for lane in range(samples)]
    for order in orders:
        assert set(Counter(order).values()) == {len(order) // len(feeds)}
        assert all(order[step] != order[step - shapes] for step in range(len(order)))
    assert all(len(set(step)) == samples for step in zip(*orders, strict=True))


def test_the_order_has_no_short_period():
    order = feed_order([Feed(label="", path="", sample=sample) for sample in range(4)], 0)
    assert all(order[lag:] != order[:-lag] for lag in range(1, 33))


def test_checks_fall_evenly_on_every_phase_of_any_period():
    places = list(itertools.accumulate(gap + 1 for gap in _gaps(0.05, 20_000)))
    assert 19 < places[-1] / len(places) < 21
    for period in (2, 20, 100):
        assert min(Counter(place % period for place in places).values()) > 0.5 * len(places) / period


def test_of_answers_that_differ_a_little_only_the_farthest_is_kept():
    answers = [FIRST + np.float32(step * 1e-6) for step in range(500)]
    sieve = sifted(*answers[::2], *answers[-3::-2])
    assert [kept.outputs["y"] is answers[498] for kept in sieve.kept()] == [True]
    assert not sieve.full


def test_each_answer_that_is_far_off_is_kept_once():
    far = [FIRST + 1, np.where(FIRST == 2, np.nan, FIRST).astype("float32"), FIRST[:2], np.abs(FIRST)]
    assert len(sifted(FIRST.copy(), *far, *far).kept()) == len(far)


def test_no_answer_counts_as_checked_once_one_has_been_dropped():
    class Counting:
        sent = 0

        def request(self):
            self.sent += 1

        def poison(self):
            pass

        def outputs(self):
            return {"y": FIRST + self.sent}

    slot, sieve = Counting(), Sieve()
    sampler = Sampler(0, [(slot.request, float)], [slot], [FirstAnswer(0, {"y": FIRST}, ("y",))], [0], set())
    for request, record in itertools.islice(sampler.turns(sieve, math.inf), 1000):
        request()
        record(0.0)
    assert sieve.full
    assert sampler.checked == len(sieve.kept()) < 100


def test_a_stall_in_reaching_the_outputs_is_noted():
    waits_s = iter([0, 0, 0, 0, 1.1])
    slot = Mock(poison=lambda: time.sleep(next(waits_s, 0)), outputs=lambda: {"y": FIRST})
    sampler = Sampler(0, [(slot.request, float)], [slot], [FirstAnswer(0, {"y": FIRST}, ("y",))], [0], set())
    for _, record in itertools.islice(sampler.turns(Sieve(), math.inf), 10):
        record(0.0)
    assert sampler.stall_s >= 1.1
