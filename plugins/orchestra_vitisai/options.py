"""The option table, and the three ways in which an option can reach the provider."""

from __future__ import annotations

from dataclasses import dataclass

from orchestra.plugin import Option, Settings

RUNTIME_NAME = "VitisAIExecutionProvider"
OWN_PREFIX = f"ep.{RUNTIME_NAME.lower()}."
"""Session entries under this are the provider's options."""
FORWARDED_PREFIX = "ort_session_config."
"""Every other session entry reaches the provider as an option under this."""
IN_MEMORY = "enable_cache_file_io_in_mem"

OPTIONS = (
    Option(name="config_file", type="path", help="The JSON file that configures compilation for BF16."),
    Option(
        name="target",
        type="string",
        choices=("X1", "X2"),
        default="X2",
        help="The backend for INT8 models. Phoenix and Hawk Point need X1.",
    ),
    Option(name="xclbin", type="path", help="The NPU binary. For Phoenix and Hawk Point only."),
    Option(
        name="cache_dir",
        type="path",
        aliases=("cacheDir",),
        default="a temporary folder",
        help="A folder for the provider's own cache. Setting it turns the disk cache on.",
    ),
    Option(
        name="cache_key",
        type="string",
        aliases=("cacheKey",),
        default="a hash of the model, its weights and the options",
        help="This model's folder in the cache. Setting it turns the disk cache on.",
    ),
    Option(
        name=IN_MEMORY,
        type="bool",
        default="false, unless `encryption_key` is set and no cache is named",
        help="Keep an INT8 model's cache in memory. A BF16 model's goes to the disk either way.",
    ),
    Option(
        name="opt_level",
        type="int",
        choices=("0", "1", "2", "3", "65536"),
        default="0",
        help="How hard the compiler optimises an INT8 model.",
    ),
    Option(
        name="encryption_key",
        type="string",
        aliases=("encryptionKey",),
        secret=True,
        help="64 hexadecimal digits that encrypt the compiled model.",
    ),
    Option(
        name="log_level",
        type="string",
        choices=("info", "warning", "error", "fatal"),
        help="The least severe message to log. Deprecated since Ryzen AI 1.7.",
    ),
    Option(name="ai_analyzer_visualization", type="bool", default="false", help="Graphs for AI Analyzer."),
    Option(name="ai_analyzer_profiling", type="bool", default="false", help="Timings for AI Analyzer."),
    Option(name="external_ep_library", type="path", help="Another provider library to hand the model to."),
    Option(name="session_options", type="any", help="Refused: the provider reads it as an address."),
    Option(name="ep_context_enable", type="any", help="Refused: use `compile`."),
    Option(name="ep_context_embed_mode", type="any", help="Refused: use `compile`."),
    Option(name="ep_context_file_path", type="any", help="Refused: use `compile`."),
)

_MAIN_NAMES = {alias: option.name for option in OPTIONS for alias in option.aliases}


@dataclass(frozen=True, kw_only=True)
class Given:
    """This is one option, however the user gave it."""

    name: str
    text: str
    key: str


def gather(settings: Settings) -> list[Given]:
    """Gather options, raw options and session entries for the rules, since the runtime checks none."""
    found = [(name, as_text(name, value), f"options.{name}") for name, value in settings.options.items()]
    found += [(name, text, f"raw_options.{name}") for name, text in settings.raw_options.items()]
    found += [
        (name, text, f"session_config.{OWN_PREFIX}{name}") for name, text in own_entries(settings).items()
    ]
    return [Given(name=_MAIN_NAMES.get(name, name), text=text, key=key) for name, text, key in found]


def own_entries(settings: Settings) -> dict[str, str]:
    entries = settings.session_config.items()
    return {key.removeprefix(OWN_PREFIX): text for key, text in entries if key.startswith(OWN_PREFIX)}


def forwarded_entries(settings: Settings) -> dict[str, str]:
    """Turn session entries into options. The runtime does so only from 1.25, and never for a plugin."""
    entries = settings.session_config.items()
    return {FORWARDED_PREFIX + key: text for key, text in entries if not key.startswith(OWN_PREFIX)}


def disk_cache(settings: Settings) -> dict[str, str]:
    """Turn on the disk cache, since by default the provider takes a folder and writes nothing to it."""
    names = {given.name for given in gather(settings)}
    return {IN_MEMORY: "0"} if names & {"cache_dir", "cache_key"} and IN_MEMORY not in names else {}


def as_text(name: str, value: object) -> str:
    if name == IN_MEMORY:
        return "1" if value else "0"
    # AMD's examples pass the other switches as Python booleans, which the runtime spells True and False.
    return str(value)
