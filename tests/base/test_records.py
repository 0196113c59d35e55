"""A record behaves as the standard library's dataclass does."""

import dataclasses

import pytest

from orchestra._base import records


@pytest.fixture(params=[dataclasses.dataclass, records.dataclass], ids=["standard", "ours"])
def dataclass(request):
    return request.param


def test_frozen_ones_are_equal_and_hash_alike_by_their_compared_fields(dataclass):
    @dataclass(frozen=True, kw_only=True)
    class Point:
        x: int
        note: str = dataclasses.field(default="", compare=False, repr=False)

    @dataclass(frozen=True, kw_only=True)
    class Other(Point):
        pass

    assert len({Point(x=1), Point(x=1, note="same"), Point(x=2), Other(x=1)}) == 3
    assert dataclasses.replace(Point(x=1), x=2) == Point(x=2)
    assert repr(Point(x=1, note="hidden")).endswith(".Point(x=1)")


def test_others_have_no_hash(dataclass):
    @dataclass
    class Count:
        n: int

    assert Count(1) == Count(1) != Count(2)
    with pytest.raises(TypeError, match="unhashable"):
        hash(Count(1))
