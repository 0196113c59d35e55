import functools

import pytest

from orchestra._config.schema import SessionConfig
from orchestra._graph.model import read_model
from orchestra._models.sources import fetch
from orchestra._programs.plan import draft_program


@pytest.fixture
def draft(tmp_path, monkeypatch):
    """Plans the program of a session with these keys."""
    monkeypatch.setenv("ORCHESTRA_CACHE_DIR", str(tmp_path / "cache"))
    read = functools.cache(lambda source: read_model(fetch(source)))

    def plan(model="builtin:decoder", **keys):
        return draft_program(read, SessionConfig.model_validate({"model": str(model), **keys}), {})

    return plan
