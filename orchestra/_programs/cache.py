"""How a decoder keeps its cache."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Literal

from orchestra._programs.decoder import Decoder, size_of
from orchestra._programs.drafts import unfit
from orchestra._programs.pairing import Pair, differing_axes
from orchestra._protocol.programs import Source

_USUAL_SLACK = 16  # As onnxruntime-genai leaves on the CPU, so that the kernel need not evict at each step.
_IN_PLACE = {"buffered", "windowed", "scattered", "ring"}


class Cache:
    """With `padded`, a prompt's last chunk may be filled up with tokens that are no part of it."""

    def __init__(self, decoder: Decoder, *, padded: bool) -> None:
        self._decoder, self._padded = decoder, padded
        self._mask = decoder.with_role("mask")
        self._takes_lengths = bool(decoder.with_role("length_before", "length_after"))

    @cached_property
    def pairs(self) -> dict[str, Pair]:
        """By input, the pairs that hold a position for each token. The others are plain states."""
        decoder = self._decoder
        renewed = [pair for pair in decoder.pairs.values() if pair.input.name not in decoder.kept]
        found = [self._settled(p) for p in renewed if p.route != "recurrent" and len(p.input.shape or ()) > 2]
        sure = [p for p in found if p.route in _IN_PLACE or size_of(p.input, p.axis) is None]
        if not sure and (self._mask or self._takes_lengths or any(p.route == "joined" for p in found)):
            sure = found
        return {pair.input.name: pair for pair in sure}

    def _settled(self, pair: Pair) -> Pair:
        """A compiled stage hides its attention, and only genai_config.json says that it takes a buffer."""
        genai, axes = self._decoder.genai, differing_axes(pair.input, pair.output)
        if axes:
            return replace(pair, axis=axes[0])
        hidden = pair.route == "name" and bool(self._decoder.takers[pair.input.name].info.contexts)
        if hidden and genai and genai.shares_buffer and len(pair.input.shape or ()) == 4:
            return replace(pair, route="buffered")
        return pair

    @cached_property
    def _whole(self) -> list[Pair]:
        """The caches that keep every position."""
        return [pair for pair in self.pairs.values() if pair.route != "windowed"]

    @cached_property
    def capacity(self) -> int | None:
        sizes = {size_of(pair.input, pair.axis) for pair in self._whole}
        if len(sizes) > 1:
            raise unfit("cache_unsupported", "the model's caches are fixed at different lengths")
        return next(iter(sizes), None)

    @property
    def is_ring(self) -> bool:
        return bool(self._whole) and all(pair.route == "ring" for pair in self._whole)

    @cached_property
    def padding(self) -> Literal["left", "right"] | None:
        """A cache that is written in place fills from the left, and one that slides, from the right."""
        mask, routes = self._mask, {pair.route for pair in self._whole}
        if self.capacity is None or (mask is None and self._takes_lengths):
            return None
        if mask is None:
            message = "the cache has a fixed length, and no mask or length hides its empty part"
            hint = "If an input is its length, say so in generate.roles."
            raise unfit("cache_unsupported", message, hint)
        if routes == {"buffered"}:
            return "right" if size_of(mask, 1) else None
        slides = any(differing_axes(pair.input, pair.output) for pair in self._whole)
        in_place = routes <= _IN_PLACE or (size_of(mask, 1) == self.capacity and not slides)
        if not in_place and not self._decoder.with_role("positions"):
            message = "the cache has a fixed length, and a model without positions counts the padding"
            raise unfit(
                "cache_unsupported", message, "Leave the cache's length free, or export position_ids."
            )
        return "right" if in_place else "left"

    @property
    def can_share(self) -> bool:
        return bool(self.pairs) and all(
            pair.route in ("buffered", "windowed") for pair in self.pairs.values()
        )

    @property
    def can_overwrite(self) -> bool:
        """Whether the next token takes the place of a chunk's padding. A plain state would remember it."""
        if self.pairs.keys() != self._decoder.pairs.keys():
            return False
        return all(pair.route in ("buffered", "scattered") for pair in self.pairs.values())

    @cached_property
    def window_lengths(self) -> dict[str, int]:
        """By input, the length of each buffer that its operator evicts from."""
        genai, lengths = self._decoder.genai, {}
        slack = (genai.cache_slack if genai else None) or _USUAL_SLACK
        for name, pair in self.pairs.items():
            if pair.route == "windowed":
                lengths[name] = size_of(pair.input, pair.axis) or pair.window + slack
                if lengths[name] < pair.window:
                    message = f'"{name}" holds {lengths[name]} positions, and its window is {pair.window}'
                    raise unfit("cache_unsupported", message, "Leave its length free, or make it longer.")
        return lengths

    def kind(self, *, shared: bool) -> str:
        if self.window_lengths or self.is_ring:
            return "windowed"
        if self.capacity is not None or (self._needs_buffer and not shared):
            return "fixed"
        return "shared" if shared else "growing"

    @property
    def _needs_buffer(self) -> bool:
        if self._decoder.with_role("buffer_length") or self._padded:
            return True
        return any(pair.route in ("scattered", "ring") for pair in self._whole)

    def source(self, pair: Pair, named: Mapping[str, int], *, shared: bool) -> Source:
        """`named` are sizes that the encoder's output settles. `Program.sized` gives a buffer its length."""
        decoder, name = self._decoder, pair.input.name
        source = Source(role="carried", dtype=pair.input.dtype, name=pair.output.name)
        if (cache := self.pairs.get(name)) is None:
            return replace(source, shape=decoder.start_shape(pair.input, named))
        axis = cache.axis % len(cache.input.shape or ())
        length = self.window_lengths.get(name) or self.capacity or 0
        source = replace(source, shape=decoder.start_shape(pair.input, named, {axis: length}), axis=axis)
        if not length:
            source = replace(source, sizing="buffer" if self._needs_buffer else "free")
        if shared:
            return replace(source, update="shared")
        in_graph = cache.route == "slid" or size_of(cache.output, axis) == self.capacity
        return replace(source, update="appended") if self.padding == "left" and not in_graph else source
