"""Mistakes that the provider would pass over, or answer by leaving every node on the CPU."""

from __future__ import annotations

from collections.abc import Iterator

from orchestra.plugin import Finding, ModelInfo, Settings
from orchestra_qnn import chips
from orchestra_qnn.devices import SIMULATOR
from orchestra_qnn.options import DEFAULT_CHIP, NPU_OPTIONS, OFFLOAD, OPTIONS, RUNTIME_NAME

# The runtime hands session entries with this prefix to the provider as options.
_SESSION_PREFIX = f"ep.{RUNTIME_NAME.lower()}."
_BACKEND = ("backend_type", "backend_path")
_DECISIVE = ("soc_model", "htp_bf16_enable", OFFLOAD)
_NAME_ONE = f'Name yours, as in soc_model = "{DEFAULT_CHIP}".'
_USE_DEVICE = 'Choose it with the session\'s own key: device = "NPU", "GPU" or "SIMULATOR".'


def default_chip(settings: Settings) -> dict[str, str]:
    """With no chip named, the simulator computes in fp32, as no chip does, and fails on large models."""
    unnamed = settings.device == SIMULATOR and not settings.options.keys() & {"soc_model", "htp_arch"}
    return {"soc_model": DEFAULT_CHIP} if unnamed else {}


def check_options(settings: Settings) -> Iterator[Finding]:
    options = settings.options
    for name in options:
        if name in _BACKEND:
            yield _error("unsupported_option", name, f"{name} cannot be set as an option", _USE_DEVICE)
        elif settings.device == "GPU" and any(option.name == name for option in NPU_OPTIONS):
            yield _error("ignored_option", name, f"{name} does not apply to the GPU", "Remove it.")
    if (options.get("profiling_level", "off") != "off") != ("profiling_file_path" in options):
        given = "profiling_file_path" if "profiling_file_path" in options else "profiling_level"
        message = "QNN's profiler needs both profiling_level and profiling_file_path"
        yield _error("ignored_option", given, message, "Set both, or neither.")
    if options.get("enable_htp_fp16_precision") and options.get("htp_bf16_enable"):
        yield _error(
            "conflicting_options", "htp_bf16_enable", "fp16 is asked for too", "Keep one of the two."
        )


def check_raw_options(settings: Settings) -> Iterator[Finding]:
    names = {f"raw_options.{name}": name for name in settings.raw_options}
    for entry in settings.session_config:
        if entry.startswith(_SESSION_PREFIX):
            names[f"session_config.{entry}"] = entry.removeprefix(_SESSION_PREFIX)
    for key, name in names.items():
        if name in _BACKEND or name in _DECISIVE:
            message = f"the device, tolerances or placement follow from {name}, so it cannot go unchecked"
            hint = _USE_DEVICE if name in _BACKEND else f"Set options.{name}."
            yield Finding(code="unchecked_option", key=key, message=message, hint=hint)
        else:
            message = f"QNN accepts any name and value, so {name} may have no effect"
            hint = f"Set options.{name}." if any(option.name == name for option in OPTIONS) else ""
            yield Finding(code="unchecked_option", severity="warning", key=key, message=message, hint=hint)


def process_wide(settings: Settings) -> dict[str, str]:
    """The simulator is one chip for its whole process, and fails the requests of a session for another."""
    if settings.device != SIMULATOR:
        return {}
    numbers = ",".join(map(str, _numbers(settings)))
    return {"the simulator's chip (soc_model, by number)": numbers or "none"}


def check_chip(settings: Settings, model: ModelInfo) -> Iterator[Finding]:
    if settings.device == "GPU":
        return
    if error := _bad_chip(settings):
        yield error
        return
    numbers = [number or 0 for number in _numbers(settings)] or [0]
    key = "options.soc_model"
    if settings.options.get("htp_bf16_enable") and min(numbers) < chips.FIRST_WITH_BF16:
        message = f"bf16 needs soc_model to name chip {chips.FIRST_WITH_BF16} (SC8480XP) or a later one"
        yield _error("missing_option", "htp_bf16_enable", message, "Name such a chip, or remove this.")
    if settings.device != SIMULATOR and not settings.cross_compile:
        return
    if model.contexts:
        message = "the simulator loads a compiled model whatever chip it is for, so that is not checked"
        yield Finding(code="chip_unchecked", severity="info", key="model", message=message)
    elif default_chip(settings):
        message = f"no chip is named, so the {DEFAULT_CHIP} is simulated"
        yield Finding(code="chip_assumed", severity="warning", key=key, message=message, hint=_NAME_ONE)
    elif min(numbers) <= chips.LAST_IN_FP32 and "QuantizeLinear" not in model.operators:
        which = "for a chip with no fp16" if min(numbers) else "with htp_arch alone"
        message = f"{which}, Qualcomm's x86-64 backend takes a float model in fp32, as no NPU does"
        hint = "Name a later chip in soc_model, or quantise the model."
        yield Finding(code="fp32_simulated", severity="warning", key=key, message=message, hint=hint)


def _names(settings: Settings) -> list[str]:
    given = {**default_chip(settings), **settings.options}
    return str(given["soc_model"]).split(",") if "soc_model" in given else []


def _numbers(settings: Settings) -> list[int | None]:
    return [chips.number(name) for name in _names(settings)]


def _bad_chip(settings: Settings) -> Finding | None:
    names = _names(settings)
    if not names and settings.cross_compile:
        return _error("missing_option", "soc_model", "nothing says which chip to compile for", _NAME_ONE)
    # 0 means the chip that is here, so it is none where there is none.
    absent = settings.device == SIMULATOR or settings.cross_compile
    for name in names:
        if chips.number(name) is None or (absent and chips.number(name) == 0):
            hint = f"It knows {chips.described()}. Give any other by its number in Qualcomm's SDK."
            return _error("bad_option", "soc_model", f'QNN knows no chip called "{name}"', hint)
    if len(names) > 1 and not settings.cross_compile:
        message = "a model for several chips can be compiled here, but not loaded"
        return _error("bad_option", "soc_model", message, "Name one, or use orchestra compile --unchecked.")
    return None


def check_memory(settings: Settings) -> Iterator[Finding]:
    if settings.memory != "host":
        message = f"Orchestra cannot allocate {settings.memory} memory for QNN"
        yield Finding(code="unsupported_memory", key="memory", message=message, hint='Use memory = "host".')


def _error(code: str, option: str, message: str, hint: str) -> Finding:
    return Finding(code=code, key=f"options.{option}", message=message, hint=hint)
