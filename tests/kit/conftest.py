import sys
import textwrap

import pytest

from orchestra._providers import discovery

PRELUDE = """
import contextlib, itertools, os, threading, time
from orchestra.plugin import *
"""
DESCRIBE = """
@hookimpl
def orchestra_describe_provider():
    return ProviderInfo(runtime_name="CPUExecutionProvider", options=globals().get("OPTIONS", ()))
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Make a distribution visible here and in child processes. Its source follows a sound describe hook."""
    site = tmp_path / "site"
    site.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.syspath_prepend(site)
    modules = []

    def install(source="", *, name="acme", distribution="acme-kit", requires=None, describe=True):
        modules.append(module := f"plugin_{distribution.replace('-', '_')}")
        text = PRELUDE + (DESCRIBE if describe else "") + textwrap.dedent(source)
        (site / f"{module}.py").write_text(text, encoding="utf-8")
        info = site / f"{distribution.replace('-', '_')}-1.2.dist-info"
        info.mkdir()
        fields = f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 1.2\n"
        fields += f"Requires-Dist: {requires}\n" if requires else ""
        (info / "METADATA").write_text(fields, encoding="utf-8")
        (info / "entry_points.txt").write_text(
            f"[orchestra.providers]\n{name} = {module}\n", encoding="utf-8"
        )
        monkeypatch.syspath_prepend(site)
        discovery._entry_points.cache_clear()

    yield install
    discovery._entry_points.cache_clear()
    for module in modules:
        sys.modules.pop(module, None)
