"""Turning the `model` key into a file on this machine."""

from __future__ import annotations

import os
import posixpath
from pathlib import Path

from orchestra._base.cache import cache_dir
from orchestra._base.findings import refusal, suggest
from orchestra._preparer.model import builtin, files
from orchestra._system import system


def fetch(source: str) -> Path:
    if source.startswith("builtin:"):
        return _builtin(source.removeprefix("builtin:"))
    if source.startswith("hf:"):
        return _from_hub(source)
    # Links stay unresolved: external weights lie beside the link, not beside its target.
    return Path(source).absolute()


def _builtin(name: str) -> Path:
    build = builtin.MODELS.get(name.lower())
    if build is None:
        hint = suggest(name, builtin.MODELS, "There are")
        raise refusal("model_missing", f'there is no built-in model named "{name}"', key="model", hint=hint)
    content = build().SerializeToString()
    try:
        path = (cache_dir() / "models" / f"{name.lower()}.onnx").absolute()
        if not path.is_file() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(f".{os.getpid()}.partial")
            partial.write_bytes(content)
            system.replace(partial, path)
    except OSError as error:
        message = f"cannot write builtin:{name} to the cache: {error}"
        hint = "Set ORCHESTRA_CACHE_DIR to a folder that you can write to."
        raise refusal("cache_unwritable", message, key="model", hint=hint) from error
    return path


def _from_hub(source: str) -> Path:
    parts = source.removeprefix("hf:").split("/")
    if len(parts) < 3 or any(part in ("", ".", "..") for part in parts):
        hint = "Write hf:OWNER/REPO/PATH, as in hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx."
        raise refusal(
            "model_source", f'"{source}" does not name a file in a repository', key="model", hint=hint
        )
    repository, name = "/".join(parts[:2]), "/".join(parts[2:])
    path = _download(repository, name, None)
    files.check_file(path)
    if not files.is_ort_format(path):
        # The cache names each snapshot after its commit, and the weights must come from the same one.
        commit = path.parents[len(parts) - 3].name
        for location in files.external_sizes(files.parse(path)):
            _download(repository, posixpath.normpath(posixpath.join(*parts[2:-1], location)), commit)
    return path


def _download(repository: str, name: str, revision: str | None) -> Path:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(repository, name, revision=revision)
        path = cached if isinstance(cached, str) else hf_hub_download(repository, name, revision=revision)
        return Path(path).absolute()
    except errors.LocalEntryNotFoundError:
        reason = "it is not in the Hugging Face cache, and the Hub cannot be reached"
        hint = "Check the network and HF_HUB_OFFLINE, or give the path of a local copy."
    except errors.GatedRepoError:
        reason, hint = "the repository is gated", "Accept its terms on the Hub, then set HF_TOKEN."
    except errors.RepositoryNotFoundError:
        reason, hint = "there is no such repository", "Check its name. For a private one, set HF_TOKEN."
    except errors.EntryNotFoundError:
        reason, hint = "the repository has no such file", "Check the path, folders and letter case included."
    except Exception as error:  # The HTTP library, and so its exceptions, differ between versions.
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        hint = "Check the name and the network, or give the path of a local copy."
    raise refusal(
        "model_download", f"cannot fetch {name} from {repository}: {reason}", key="model", hint=hint
    )
