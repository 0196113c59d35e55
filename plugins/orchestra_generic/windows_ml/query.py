"""Print Windows ML's catalogue as JSON, with one provider made ready: `query.py NAME [--download]`."""

from __future__ import annotations

import importlib
import json
import os
import sys


def main(wanted: str, *flags: str) -> None:
    catalogue = importlib.import_module("windowsml").EpCatalog()
    entries = []
    for provider in catalogue.find_all_providers():
        library = ""
        # `ensure_ready` downloads a provider that is not present.
        may_prepare = provider.ready_state.name != "NotPresent" or "--download" in flags
        if provider.name.lower() == wanted.lower() and may_prepare:
            provider.ensure_ready()
            library = provider.library_path
        state = provider.ready_state.name
        version = "" if state == "NotPresent" else provider.version
        entries.append({"name": provider.name, "version": version, "state": state, "library": library})
    print(f"\n{json.dumps(entries)}", flush=True)
    os._exit(0)  # Without closing the catalogue.


if __name__ == "__main__":
    main(*sys.argv[1:])
