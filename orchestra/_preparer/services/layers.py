"""Checking a session layer by layer."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from orchestra._base.findings import FindingsError, refusal
from orchestra._preparer.services.base import Service
from orchestra._protocol import layers as asked
from orchestra._protocol.command import answers
from orchestra._protocol.sessions import SessionJob
from orchestra._result.outputs import LayerCheck

_OWN_ENTRIES = ("ep.context_", "session.optimized_model_", "session.disable_cpu_ep_fallback")
_OWN_OPTIONS = ("optimized_model_filepath", "enable_profiling", "profile_file_prefix")


class Layers(Service):
    @answers(asked.HasDrifted)
    def has_drifted(self, command: asked.HasDrifted) -> bool:
        from orchestra._verify.proof import has_drifted

        return has_drifted(command.answer, command.reference)

    @answers(asked.ExposeLayers)
    def expose(self, command: asked.ExposeLayers) -> SessionJob:
        from orchestra._planning.session import translate
        from orchestra._providers.provider import load_provider
        from orchestra._verify.layers.check import LayerVerifier

        job, plan, scratch = command.job, command.job.plan, Path(command.scratch)
        progress = functools.partial(self._channel.phase, "checking the layers", job.name)
        model, path = self._models.get(command.settings.model), scratch / f"layers_{scratch.name}.onnx"
        progress()
        with _refusing():
            self._settings = command.settings
            self._layers = LayerVerifier(
                model, command.settings, scratch, progress, exposure=command.exposure
            )
            self._layers.write_exposed(path)
        # The copy must not overwrite the files that the session was asked to write.
        entries = {k: v for k, v in plan.settings.session_config.items() if not k.startswith(_OWN_ENTRIES)}
        options = {key: value for key, value in job.session_options.items() if key not in _OWN_OPTIONS}
        settings, info = replace(plan.settings, session_config=entries), replace(plan.model, path=str(path))
        translation = translate(load_provider(job.plugin), settings, info, plan.host)
        plan = replace(plan, settings=settings, model=info, translation=translation)
        return replace(job, plan=plan, session_options=options)

    @answers(asked.VerifyLayers)
    def verify(self, command: asked.VerifyLayers) -> LayerCheck:
        from orchestra._protocol import tensors
        from orchestra._verify.proof import same_answers

        exposed = tensors.load(command.exposed)
        with _refusing():
            evidence = Path(command.evidence) if command.evidence else None
            check = self._layers.verify(tensors.load(command.feed.path) | exposed, evidence)
        judged = {cut.tensor for cut in self._layers.cuts.judged}
        outputs = {name: exposed[name] for name in self._settings.tolerances if name in judged}
        check.same_outputs = same_answers(self._settings, command.answer, outputs).keys() == outputs.keys()
        if check.verdict == "pass":
            tensors.save(command.proved, outputs)
        return check

    @answers(asked.ForgetLayers)
    def forget(self, command: asked.ForgetLayers) -> None:
        vars(self).pop("_layers", None)


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    from orchestra._runtime.values import error_text

    try:
        yield
    except (OSError, FindingsError):
        raise
    except Exception as error:  # The runtime's exceptions share no narrower base.
        raise refusal("layers_not_checked", error_text(error)) from None
