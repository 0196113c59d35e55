"""Models from the Hugging Face Hub, named as `hf:OWNER/REPO[@REVISION]/PATH`."""

from __future__ import annotations

import contextlib
import os
import posixpath
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from orchestra._base.cache import cache_dir
from orchestra._base.findings import RefusedError, refusal
from orchestra._graph import files
from orchestra._graph.walk import all_nodes
from orchestra._models import genai
from orchestra._system import system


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
    weights = [posixpath.normpath(posixpath.join(folder, at)) for at in files.external_sizes(proto)]
    if outside := [name for name in weights if name.startswith(("/", "../")) or {"\\", ":"} & set(name)]:
        raise refusal("model_invalid", f"its weights, {outside[0]}, are outside its repository", key="model")
    fetched = {address.name: path} | {name: _download(address.repository, name, commit) for name in weights}
    if any(node.op_type == "GroupQueryAttention" for node in all_nodes(proto)):
        name = posixpath.join(folder, genai.FILE_NAME)
        with contextlib.suppress(RefusedError):  # Only the models that onnxruntime-genai built have one.
            fetched[name] = _download(address.repository, name, commit)
    if not weights:
        return path
    return _gather(fetched, cache_dir().absolute() / "hub" / address.repository / commit) / address.name


def fetch_beside(source: str, path: Path, name: str) -> Path | None:
    """Fetch a file from the folder and commit of the model at `path`, or else from its repository's top."""
    address = _parse(source)
    for candidate in dict.fromkeys([posixpath.join(posixpath.dirname(address.name), name), name]):
        with contextlib.suppress(RefusedError):
            return _download(address.repository, candidate, address.commit(path))
    return None


def _gather(fetched: Mapping[str, Path], folder: Path) -> Path:
    """Put real files in one folder, since runtimes refuse weights that the Hub's symbolic links lead to."""
    for name, source in fetched.items():
        target = folder / name
        try:
            if target.is_file() and target.stat().st_size == source.stat().st_size:
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            partial = target.with_name(f"{target.name}.{os.getpid()}.partial")
            try:
                partial.hardlink_to(source.resolve())
            except OSError:
                shutil.copyfile(source, partial)
            system.replace(partial, target)
        except OSError as error:
            hint = "Set ORCHESTRA_CACHE_DIR to a folder that you can write to, on the same disk as HF_HOME."
            raise refusal(
                "cache_unwritable", f"cannot write {target}: {error}", key="model", hint=hint
            ) from error
    return folder


def _download(repository: str, name: str, revision: str | None) -> Path:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(repository, name, revision=revision)
        path = cached if isinstance(cached, str) else hf_hub_download(repository, name, revision=revision)
        return Path(path).absolute()
    except errors.LocalEntryNotFoundError:
        reason = "it is not in the Hugging Face cache, and the Hub cannot be reached"
        hint = "Check the network and HF_HUB_OFFLINE, or give the path of a local copy."
    except errors.RevisionNotFoundError:
        reason, hint = f'it has no revision "{revision}"', "After the @, name a branch, a tag or a commit."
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
