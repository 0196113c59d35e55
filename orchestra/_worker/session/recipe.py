"""Reading a recipe off the options that a session is really given."""

from __future__ import annotations

from typing import Any

import onnxruntime as ort

from orchestra._protocol.recipe import Recipe
from orchestra._protocol.sessions import SessionJob
from orchestra._runtime import sessions
from orchestra._worker.host.environment import IMPORTS
from orchestra.plugin import Device


def recipe(job: SessionJob, environment: dict[str, str]) -> Recipe:
    options, providers = sessions.build_options(job, {})
    libraries: dict[str, str] = {}
    devices = {}
    for entry in () if providers else job.plan.translation.chain:
        listed = [device for device in job.plan.host.devices if device.provider == entry.name]
        chosen = entry.devices or [device for device in listed if "library_path" in device.metadata][:1]
        if chosen:
            devices[entry.name] = [_among_its_kind(device, listed) for device in chosen]
        libraries |= {d.registration: d.metadata["library_path"] for d in chosen if d.registration}
    return Recipe(
        environment=environment,
        imports=tuple(IMPORTS),
        libraries=libraries,
        attributes={name: _source(getattr(options, name)) for name in job.session_options},
        by_argument=providers is not None,
        devices=devices,
    )


def _among_its_kind(device: Device, listed: list[Device]) -> tuple[str, int]:
    return device.type, [each.index for each in listed if each.type == device.type].index(device.index)


def _source(value: Any) -> str:
    kind = type(value).__name__
    return f"ort.{kind}.{value.name}" if hasattr(ort, kind) else repr(value)
