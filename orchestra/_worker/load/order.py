"""The order in which a lane sends its sets of inputs."""

from __future__ import annotations

import functools
import random
from collections.abc import Sequence

from orchestra._protocol.answers import Feed

_LEAST_ROUNDS = 64


def feed_order(feeds: Sequence[Feed], lane: int) -> list[int]:
    """Give the places in `feeds` that a lane goes round.

    Shapes come in turn, and each round of them takes another sample. Lanes that keep pace with each other
    send different inputs at every step, as far as there are enough.
    """
    samples = feeds[-1].sample + 1
    shapes = len(feeds) // samples
    if samples == 1:
        return [(lane + index) % shapes for index in range(shapes)]
    return [
        (sample + lane) % samples * shapes + index for sample in _rounds(samples) for index in range(shapes)
    ]


@functools.cache
def _rounds(samples: int) -> list[int]:
    """Shuffle the samples again and again, since a plain cycle would hide an answer that is a cycle old.

    No sample follows itself, even where the list starts over.
    """
    shuffler, rounds = random.Random(0), list(range(samples))
    while len(rounds) < _LEAST_ROUNDS or rounds[-1] == rounds[0]:
        if (shuffled := shuffler.sample(range(samples), samples))[0] != rounds[-1]:
            rounds += shuffled
    return rounds
