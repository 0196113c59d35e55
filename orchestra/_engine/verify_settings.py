"""What a session's answers are judged by."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from orchestra._config.verification import original_model
from orchestra._engine.session import Session
from orchestra._judge.checks import coarsest
from orchestra._protocol.answers import Feed, Tolerance, VerifySettings

_OTHERS = 3


def verify_settings(session: Session, other: Session | None = None) -> VerifySettings:
    """`other` is the session that `against` names."""
    both, checks = (session, other or session), session.config.checks
    made = [tensor.name for tensor in session.planned.plan.model.outputs]
    if program := session.planned.program:  # A pipeline's logits are another stage's.
        made += [name for name in program.answers if name not in made]
    names = [name for name in made if not checks.leaves_out(name)]
    declared = [each.config.checks.precision or "fp32" for each in both]
    translations = [each.planned.plan.translation for each in both]
    settings = VerifySettings(
        session=session.name,
        model=session.config.model,
        reference_model=both[1].config.model,
        custom_ops=both[1].config.custom_ops or session.config.custom_ops,
        precision=coarsest(*(each.planned.precision for each in both)),
        arithmetic=coarsest(*declared, *(each.precision for each in translations)),
        function_bits=min((each.function_bits for each in translations if each.function_bits), default=None),
        approximations=tuple(known for each in translations for known in each.approximations),
        tolerances=dict.fromkeys(names, Tolerance()),
        against=other is not None,
    )
    # Beside an original model, the user's limits are on the conversion, and the provider's are measured.
    return settings if original_model(checks.against) else _with_limits(settings, session)


def conversion_settings(session: Session, original: str) -> VerifySettings:
    settings = replace(verify_settings(session), reference_model=original, against=True)
    return _with_limits(settings, session)


def _with_limits(settings: VerifySettings, session: Session) -> VerifySettings:
    checks, names = session.config.checks, settings.tolerances
    tolerances = {name: checks.tolerance(name) for name in names}
    return replace(settings, tolerances=tolerances, scored=tuple(filter(checks.scores_classes, names)))


def is_own_reference(session: Session) -> bool:
    """Tell whether a session must only repeat its answers, which are then judged against the original's.

    Nothing but its provider can run a compiled model.
    """
    compiled = session.planned.plan.model.contexts and not session.job.program
    return bool(compiled and original_model(session.config.checks.against))


def wants_layers(session: Session, settings: VerifySettings) -> bool:
    """Tell whether the layer check may run. Limits that the user gives every output replace it."""
    if (asked := session.config.checks.layer_check) is not None:
        return asked
    if is_own_reference(session):
        return False
    given = settings.tolerances.values()
    return any((each.rtol, each.atol, each.cosine) == (None, None, None) for each in given)


def starts_with_layers(session: Session) -> bool:
    """A float model's layers are checked only once its outputs have left the answer open."""
    return session.planned.precision == "quantised" or bool(session.config.checks.layer_check)


def neighbours(feeds: Sequence[Feed]) -> list[list[int]]:
    """Give for each feed a few others, of its own shape if there are any, whose answers show the signal."""
    alike: dict[str, list[int]] = {}
    for index, feed in enumerate(feeds):
        alike.setdefault(feed.label, []).append(index)
    groups = [alike[feed.label] if len(alike[feed.label]) > 1 else range(len(feeds)) for feed in feeds]
    return [
        [each for each in group[: _OTHERS + 1] if each != own][:_OTHERS] for own, group in enumerate(groups)
    ]
