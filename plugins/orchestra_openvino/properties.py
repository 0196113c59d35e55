"""Merging options, `threads` and `load_config` into OpenVINO properties, and writing them for a flavour."""

from __future__ import annotations

import json
from typing import Any

from orchestra.plugin import Finding, Settings
from orchestra_openvino import load_config
from orchestra_openvino.devices import Target
from orchestra_openvino.load_config import Config
from orchestra_openvino.options import PROPERTIES, as_text

_PRECISION_HINTS = {"FP32": "f32", "FP16": "f16", "BF16": "bf16"}


def gather(settings: Settings, target: Target) -> tuple[Config, list[Finding]]:
    """Gather every property that the session asks for, by device, however it was written."""
    config, findings = _users_config(settings, target)
    threads = settings.options.get("num_of_threads", settings.threads)
    if settings.threads not in (None, threads):
        message = f"it is {threads}, but the session's threads is {settings.threads}"
        findings.append(_conflict("options.num_of_threads", message))
    for name, value in _asked(settings, target).items():
        key = f"options.{name}" if name in settings.options else "threads"
        prop, text = _property(name, value)
        sections = _sections(name, target)
        if not sections:
            findings.append(
                Finding(
                    code="ignored_option",
                    key=key,
                    message=f"{name} does not apply to {target.text}",
                    hint=f"Remove it, or use a device that has it: {', '.join(PROPERTIES[name][1])}.",
                )
            )
        for section in sections:
            other = config.setdefault(section, {}).setdefault(prop, text)
            if as_text(other) != text:
                message = f"it sets {section}.{prop} to {text}, but load_config sets it to {other}"
                findings.append(_conflict(key, message))
    return config, findings


def provider_options(settings: Settings, target: Target, config: Config) -> dict[str, str]:
    """Give the strings that carry `config` to the target's flavour."""
    options = {}
    rest = {device: dict(section) for device, section in config.items()}
    if target.built_in and not target.mode:
        for name, value in _asked(settings, target).items():
            options[name] = as_text(value)
            # Only the property itself, which ACCURACY keeps, sets the execution mode on every device.
            rest[target.kinds[0]].pop(PROPERTIES[name][0], None)
    rest = {device: section for device, section in rest.items() if section}
    if target.mode and not target.built_in:
        # The plugin's AUTO reads its own section alone, and drops the others without a word.
        own = rest.pop(target.mode, {})
        if rest:
            own["DEVICE_PROPERTIES"] = rest
        rest = {target.mode: own} if own else {}
    if rest:
        options["load_config"] = json.dumps(rest, ensure_ascii=False, sort_keys=True)
    return options


def _users_config(settings: Settings, target: Target) -> tuple[Config, list[Finding]]:
    key = "options.load_config"
    try:
        config = load_config.read(settings.options.get("load_config", {}), settings.base_dir)
    except ValueError as error:
        hint = (
            'Give a table such as { CPU = { NUM_STREAMS = "2" } }, the same in JSON, or a JSON file\'s path.'
        )
        return {}, [Finding(code="bad_option", key=key, message=str(error), hint=hint)]
    # Only a warning, since one file often serves several devices.
    unused = [
        Finding(
            code="ignored_option",
            severity="warning",
            key=key,
            message=f"the properties for {device} are not used on {target.text}",
            hint=f"Those that apply go under {' or '.join(target.sections)}.",
        )
        for device in config
        if device not in target.sections
    ]
    return {device: section for device, section in config.items() if device in target.sections}, unused


def _asked(settings: Settings, target: Target) -> dict[str, Any]:
    """Give the options that stand for a property, less those that only restate its default."""
    asked = {name: value for name, value in settings.options.items() if name in PROPERTIES}
    if settings.threads is not None and "CPU" in target.kinds:
        asked.setdefault("num_of_threads", settings.threads)
    if target.kinds == ("NPU",) and asked.get("num_streams") == 1:
        del asked["num_streams"]
    return {name: value for name, value in asked.items() if value is not False and value != "DEFAULT"}


def _property(name: str, value: Any) -> tuple[str, str]:
    prop = PROPERTIES[name][0]
    if name == "precision":
        return ("EXECUTION_MODE_HINT", value) if value == "ACCURACY" else (prop, _PRECISION_HINTS[value])
    if value is True:
        return prop, "YES" if name == "enable_qdq_optimizer" else "1"
    return prop, str(value)


def _sections(name: str, target: Target) -> list[str]:
    sections = [section for section in target.sections if section in PROPERTIES[name][1]]
    return [target.mode] if target.mode in sections else sections


def _conflict(key: str, message: str) -> Finding:
    return Finding(code="conflicting_options", key=key, message=message, hint="Keep one of the two.")
