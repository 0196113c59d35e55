"""A session's config, with the sizes that a trial found. No user writes these."""

from __future__ import annotations

from orchestra._config.schema import SessionConfig


class FittedConfig(SessionConfig):
    fitted: dict[str, int] = {}
    """By each dimension's title."""


def with_sizes(config: SessionConfig, sizes: dict[str, int]) -> FittedConfig:
    return FittedConfig.model_construct(config.model_fields_set, **dict(config), fitted=sizes)
