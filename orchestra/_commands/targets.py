"""`targets`: an unchecked compile for each of several chips that are not here."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from orchestra._base.findings import CrashedError, RefusedError, refusal, suggest
from orchestra._commands.command import Command, Job, not_for_a_matrix
from orchestra._commands.compile import compile_unchecked
from orchestra._commands.matrix.cases import describe_providers
from orchestra._commands.unused import timing_keys
from orchestra._config.candidates import stand_in
from orchestra._config.loading import Config
from orchestra._config.schema import SessionConfig
from orchestra._config.tables import provider_name
from orchestra._engine import loading
from orchestra._engine.case import Case
from orchestra._engine.chooser import describe
from orchestra._engine.run import Run
from orchestra._providers.discovery import installed_names
from orchestra.plugin import ABSENT, Chip, Finding

_NO_PROVIDER = "cpu"
_ELSEWHERE = "--lab sends it to a machine that can."


@dataclass(frozen=True)
class Targets(Command):
    NAME = "targets"
    CROSS_COMPILES = True
    wanted: tuple[str, ...] = ()
    """Each is PROVIDER:CHIP, or PROVIDER for its current chips. With none, every plugin's are taken."""

    async def jobs(self, run: Run, configs: Sequence[Config]) -> list[Job]:
        [config] = configs
        run.note(timing_keys(config, self.NAME))
        if config.matrix:
            raise not_for_a_matrix("compiled")
        await describe_providers(run, config)
        targets = [target for text in self.wanted for target in await _named(run, text)]
        targets = targets or await _current(run)
        offered = {
            provider: {name for o in run.described[provider].info.options for name in (o.name, *o.aliases)}
            for provider, _ in targets
        }
        jobs = {}
        for provider, chip in targets:
            for_others = set().union(*offered.values()) - offered[provider]
            sessions = {name: _aimed(s, provider, chip, for_others) for name, s in config.sessions.items()}
            name = f"{provider}:{chip.name}"
            values = {"provider": provider, "chip": chip.name, "title": chip.title}
            jobs[name] = Job(configs=(replace(config, sessions=sessions),), names=(name,), values=values)
        return list(jobs.values())

    async def execute(self, run: Run, job: Job) -> None:
        async with Case(run, job.configs[0], job.case_ids[0], matrix_values=job.values) as case:
            try:
                await case.choose(timed=False, cross_compile=True)
            except RefusedError as error:
                if any(finding.code != ABSENT for finding in error.findings):
                    raise
                run.open_folder()
                case.note_on_case(map(_no_compiler, error.findings))
                return
            await loading.make_inputs(case)
            run.open_folder()
            await compile_unchecked(case)
            await case.close()


async def _named(run: Run, text: str) -> list[tuple[str, Chip]]:
    written, colon, name = text.partition(":")
    try:
        described = await describe(run, provider_name(written))
    except RefusedError as error:
        raise RefusedError(*(replace(finding, key="--for") for finding in error.findings)) from None
    provider, chips = described.plugin.name, described.chips
    run.described[provider] = described
    if not chips:
        message = f'the provider "{provider}" lists no chip that it can compile for without having it'
        hint = f"These do: {', '.join(dict.fromkeys(each for each, _ in await _current(run)))}."
        raise refusal("unknown_chip", message, key="--for", hint=hint)
    if not colon:
        return [(provider, chip) for chip in [each for each in chips if each.current] or chips]
    for chip in chips:
        if name.strip().lower() in (each.lower() for each in (chip.name, *chip.aliases)):
            return [(provider, chip)]
    hint = suggest(name, [chip.name for chip in chips])
    raise refusal("unknown_chip", f'{provider} knows no chip called "{name}"', key="--for", hint=hint)


async def _current(run: Run) -> list[tuple[str, Chip]]:
    """In a lab, the machines' plugins are described already."""
    targets = []
    for provider in sorted({*installed_names(), *run.described}):
        try:
            described = await describe(run, provider)
        except (RefusedError, CrashedError) as error:
            message = f"the chips of {provider} are left out: {error.findings[0].message}"
            run.note([Finding(code="no_compiler", severity="warning", message=message)])
            continue
        targets += [(described.plugin.name, chip) for chip in described.chips if chip.current]
    return targets


def _aimed(session: SessionConfig, provider: str, chip: Chip, for_others: Collection[str]) -> SessionConfig:
    """A session's own provider keeps its settings. With none named, an option goes to those that have it."""
    if session.provider == _NO_PROVIDER:
        options = {name: value for name, value in session.options.items() if name not in for_others}
        session = session.model_copy(update={"provider": provider, "options": options})
    elif session.provider != provider:
        session = session.model_copy(update={"python": None})
    aimed = stand_in(session, {"provider": provider, "device": chip.device, "options": dict(chip.options)})
    return aimed.model_copy(update={"compile": session.compile or True, "verify": False, "memory": "host"})


def _no_compiler(absence: Finding) -> Finding:
    hint = f"{absence.hint}\n{_ELSEWHERE}".strip()
    return Finding(code="no_compiler", severity="warning", message=absence.message, hint=hint)
