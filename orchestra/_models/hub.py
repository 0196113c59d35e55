"""Models from the Hugging Face Hub, named as `hf:OWNER/REPO[@REVISION]/PATH`."""

from __future__ import annotations

import os
import posixpath
import shutil
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from orchestra._base.cache import cache_dir
from orchestra._base.findings import RefusedError, refusal
from orchestra._graph import files
from orchestra._graph.walk import all_nodes
from orchestra._models import genai
from orchestra._system import system
from orchestra.plugin import Finding


class _Address(NamedTuple):
    repository: str
    revision: str | None
    name: str

    def commit(self, path: Path) -> str:
        """Both caches keep each commit's files in a folder that is named after it."""
        return path.parents[self.name.count("/")].name


def _parse(source: str) -> _Address:
    parts = source.removeprefix("hf:").split("/")
    if len(parts) < 3 or any(part in ("", ".", "..") for part in parts) or parts[1].endswith("@"):
        hint = (
            "Write hf:OWNER/REPO/PATH, as in hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx. "
            "REPO@REVISION pins a revision."
        )
        raise refusal(
            "model_source", f'"{source}" does not name a file in a repository', key="model", hint=hint
        )
    repository, _, revision = parts[1].partition("@")
    return _Address(f"{parts[0]}/{repository}", unquote(revision) or None, "/".join(parts[2:]))


def commit_of(source: str, path: str) -> str | None:
    """Give the commit that `source` was fetched from, if it is on the Hub."""
    return _parse(source).commit(Path(path)) if source.startswith("hf:") else None


def fetch(source: str) -> Path:
    address = _parse(source)
    path = _download(address.repository, address.name, address.revision)
    files.check_file(path)
    if files.is_ort_format(path):
        return path
    proto, commit, folder = files.parse(path), address.commit(path), posixpath.dirname(address.name)
    locations = [posixpath.normpath(location) for location in files.external_sizes(path, proto)]
    if outside := [name for name in locations if name.startswith(("/", "../")) or {"\\", ":"} & set(name)]:
        message = f"{source} needs {outside[0]}, which is outside its folder"
        raise refusal("outside_model_folder", message, key="model")
    fetched = {path.name: path}
    for name in locations:
        fetched[name] = _download(address.repository, posixpath.join(folder, name), commit)
    if any(node.op_type == "GroupQueryAttention" for node in all_nodes(proto)):
        # Only the models that onnxruntime-genai built have one.
        settings = _download_if_there(address.repository, posixpath.join(folder, genai.FILE_NAME), commit)
        if settings:
            fetched[genai.FILE_NAME] = settings
    return gather(source, path, fetched) / path.name if locations else path


def fetch_beside(source: str, path: Path, name: str, *, or_at_top: bool) -> Path | None:
    """Fetch a file from the folder and commit of the model at `path`. Give None if there is no such file."""
    address = _parse(source)
    commit, beside = address.commit(path), posixpath.join(posixpath.dirname(address.name), name)
    found = _download_if_there(address.repository, beside, commit)
    if found is None and or_at_top and beside != name:
        return _download_if_there(address.repository, name, commit)
    return found


def gather(source: str, path: Path, fetched: Mapping[str, Path]) -> Path:
    """Put real files under these names in one folder, for the model at `path`, and give the folder.

    Runtimes refuse weights that the Hub's symbolic links lead to.
    """
    address = _parse(source)
    root = cache_dir().absolute() / "hub" / address.repository / address.commit(path)
    folder = root / posixpath.dirname(address.name)
    for name, file in fetched.items():
        target = folder / name
        try:
            if target.is_file() and target.stat().st_size == file.stat().st_size:
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            partial = target.with_name(f"{target.name}.{os.getpid()}.partial")
            try:
                partial.hardlink_to(file.resolve())
            except OSError:
                shutil.copyfile(file, partial)
            system.replace(partial, target)
        except OSError as error:
            hint = "Set ORCHESTRA_CACHE_DIR to a folder that you can write to, on the same disk as HF_HOME."
            raise refusal(
                "cache_unwritable", f"cannot write {target}: {error}", key="model", hint=hint
            ) from error
    return folder


class _NoSuchFileError(RefusedError):
    """The Hub has answered that the repository lacks the file. No other failure says that."""


def _download_if_there(repository: str, name: str, commit: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(repository, name, revision=commit)
    if cached is not None and not isinstance(cached, str):
        return None  # The cache has noted that it is absent, and a commit never changes.
    try:
        return _download(repository, name, commit)
    except _NoSuchFileError:
        return None


def _download(repository: str, name: str, revision: str | None) -> Path:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    kind = RefusedError
    try:
        cached = try_to_load_from_cache(repository, name, revision=revision)
        path = cached if isinstance(cached, str) else hf_hub_download(repository, name, revision=revision)
        return Path(path).absolute()
    except errors.LocalEntryNotFoundError as error:  # Also after a 403, a 429 or a 5xx.
        reason = "it is not in the Hugging Face cache, and the Hub cannot be reached"
        if error.__cause__:
            reason += f" ({_first_line(error.__cause__)})"
        if _status(error.__cause__) == HTTPStatus.NOT_FOUND:  # A mirror leaves out the Hub's own error code.
            kind, reason, hint = _NoSuchFileError, "the Hub has no such file", "Check the name and the path."
        hint = "Check the network and HF_HUB_OFFLINE, or give the path of a local copy."
    except errors.RevisionNotFoundError:
        reason, hint = f'it has no revision "{revision}"', "After the @, name a branch, a tag or a commit."
    except errors.GatedRepoError:
        reason, hint = "the repository is gated", "Accept its terms on the Hub, then set HF_TOKEN."
    except errors.RepositoryNotFoundError:
        reason, hint = "there is no such repository", "Check its name. For a private one, set HF_TOKEN."
    except errors.EntryNotFoundError:
        kind = _NoSuchFileError
        reason, hint = "the repository has no such file", "Check the path, folders and letter case included."
    except Exception as error:  # The HTTP library, and so its exceptions, differ between versions.
        reason = _first_line(error)
        hint = "Check the name and the network, or give the path of a local copy."
    message = f"cannot fetch {name} from {repository}: {reason}"
    raise kind(Finding(code="model_download", message=message, key="model", hint=hint))


def _status(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
