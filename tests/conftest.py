import os
import signal

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import pytest
from hypothesis import settings

from support import Project

pytest_plugins = ["rig.fixtures"]

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

# Under nohup, the commands that tests start would ignore the signal too. A handler is not inherited.
if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture(autouse=True)
def same_draws(request):
    """A test draws the same numbers from its module's RANDOM, whichever tests ran before it."""
    if hasattr(request.module, "RANDOM"):
        request.module.RANDOM.bit_generator.state = np.random.PCG64(1).state


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A folder to run the command in, with a cache of its own."""
    monkeypatch.setenv("ORCHESTRA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("PYTHONUTF8", raising=False)
    (tmp_path / "work").mkdir()
    return Project(tmp_path / "work")


@pytest.fixture
def faulty(test_provider_library):
    """Session keys for the C test provider, with its switches: `project.run(SQUARE, **faulty(...))`."""

    def keys(**switches):
        options = {name: str(value) for name, value in switches.items()}
        return {"provider": "generic", "library": str(test_provider_library), "raw_options": options}

    return keys
