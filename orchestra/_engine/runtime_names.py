"""A provider that is asked for by ONNX Runtime's name for it, where no plugin has that name."""

from __future__ import annotations

import contextlib
import re
from dataclasses import replace

from orchestra._base.findings import CrashedError, RefusedError
from orchestra._config.tables import provider_name
from orchestra._engine.run import Run
from orchestra._protocol.preparer import Describe
from orchestra._protocol.sessions import PluginRef
from orchestra._protocol.targets import ListRuntimeProviders
from orchestra._providers.discovery import find_plugin, installed_names

_TIMEOUT_S = 30.0


async def by_runtime_name(run: Run, name: str, unknown: RefusedError) -> PluginRef:
    """Find the plugin that drives it. With none, refuse with the way to it, or else with `unknown`."""
    known = await run.preparer.call(ListRuntimeProviders(), timeout_s=_TIMEOUT_S)
    runtime_name = next((each for each in known if _plain(each) == _plain(name)), None)
    if runtime_name is None:
        raise unknown
    preparer = run.new_preparer()  # Another plugin's fault must not reach the run's own.
    try:
        for plugin in installed_names():
            with contextlib.suppress(RefusedError, CrashedError):
                described = await preparer.call(Describe(find_plugin(plugin)), timeout_s=_TIMEOUT_S)
                if described.info.runtime_name == runtime_name:
                    return described.plugin
    finally:
        await preparer.kill()
    hint = (
        f'ONNX Runtime knows it as {runtime_name}. Use provider = "generic", with options.name = '
        f'"{runtime_name}" and a python whose runtime is built with it, or with its plugin\'s library.'
    )
    raise RefusedError(replace(unknown.findings[0], hint=hint))


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", provider_name(name))
