"""The chips that the provider knows by name. It only logs any other name, and then has no chip at all."""

from __future__ import annotations

from orchestra.plugin import Chip

NUMBERS = {
    "SM8350": 30,
    "SM8325": 34,
    "SM8450": 36,
    "SM8475": 42,
    "SM8550": 43,
    "SM8650": 57,
    "SC8380XP": 60,
    "SM8635": 68,
    "SM8750": 69,
    "SM7675": 70,
    "SM8850": 87,
    "SC8480XP": 88,
    "SM8975": 103,
}
LAST_IN_FP32 = NUMBERS["SM8350"]
"""For this and earlier chips, which have no fp16, the simulator computes in fp32."""
FIRST_WITH_BF16 = NUMBERS["SC8480XP"]

_CURRENT = {
    "SM8650": "Snapdragon 8 Gen 3",
    "SM8750": "Snapdragon 8 Elite",
    "SM8850": "Snapdragon 8 Elite Gen 5",
    "SC8380XP": "Snapdragon X Elite",
    "SC8480XP": "Snapdragon X2 Elite",
}


def number(text: str) -> int | None:
    """Give the number of a chip's name or number, or None if the provider would not understand it."""
    if text.isascii() and text.isdigit() and len(text) < 10:
        return int(text)
    return NUMBERS.get(text.upper())


def listed() -> list[Chip]:
    return [
        Chip(
            name=name,
            device="NPU",
            options={"soc_model": name},
            title=_CURRENT.get(name, ""),
            aliases=(str(value),),
            current=name in _CURRENT,
        )
        for name, value in NUMBERS.items()
    ]


def described() -> str:
    return ", ".join(f"{name} ({_CURRENT[name]})" if name in _CURRENT else name for name in NUMBERS)
