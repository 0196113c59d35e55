"""How close a session's outputs were: to their limits, and to the session that they are checked against."""

from __future__ import annotations

from pathlib import PureWindowsPath

from orchestra._judge.layers import decibels, worst_layers
from orchestra._report.content import phrases
from orchestra._report.content.labels import prefixed, sessions
from orchestra._report.document import Block, Chart, ChartAxis, Charts, Section, Series, Table, section
from orchestra._result.outputs import Layer, OutputCheck, VerifyResult
from orchestra._result.run import Result

AGREEMENT = ["top-1", "KL", "SNR"]

_NOTABLE_SHARE = 0.01
_MOST_OUTPUTS = 4
_MOST_LAYERS_IN_BRIEF = 8
_DB_A_BAR = 2
_LONGEST_BAR = 30


def agreement_cells(checks: list[OutputCheck]) -> list[str]:
    """Give the worst of each figure in `AGREEMENT`."""
    top1 = min((check.top1 for check in checks if check.top1 is not None), default=None)
    kl = max((check.kl for check in checks if check.kl is not None), default=None)
    snr_db = min((check.snr_db for check in checks if check.snr_db is not None), default=None)
    return [
        phrases.NONE if top1 is None else f"{100 * top1:.4g}%",
        phrases.NONE if kl is None else f"{kl:.2g}",
        phrases.NONE if snr_db is None else decibels(snr_db),
    ]


def agreement(result: Result, *, brief: bool = False) -> Section:
    rows = []
    for label, _, session in sessions(result):
        outputs, against = session.verify.outputs.items(), session.verify.reference
        if session.original and session.original.outputs:
            outputs, against = session.original.outputs.items(), PureWindowsPath(session.original.model).name
        found = [(name, check) for name, check in outputs if check.rows or check.snr_db is not None]
        found.sort(key=lambda item: (not item[1].rows, item[1].snr_db or 0.0))
        for name, check in found[:_MOST_OUTPUTS] if brief else found:
            count = f"{check.rows:,}" if check.rows else phrases.NONE
            rows.append([label, name, against, *agreement_cells([check]), count, _cosine(check)])
        if brief and len(found) > _MOST_OUTPUTS:
            rows.append(["", f"and {len(found) - _MOST_OUTPUTS:,} more", *[""] * 6])
    header = ["session", "output", "against", "same top-1", "KL", "SNR", "rows", "cosine"]
    return section("Agreement", Table(header, rows).without_empty_columns())


def _cosine(check: OutputCheck) -> str:
    if check.cosine is None or check.min_cosine is None:
        return ""
    return f"{check.cosine:.5f} (limit {check.min_cosine:g})"


def layers(result: Result, *, brief: bool = False) -> Section:
    blocks: list[Block] = []
    for label, _, session in sessions(result):
        if found := session.verify.layers:
            blocks += [_layer_chart(label, found), _layer_table(label, found, brief)]
    return section("Layers", *blocks)


def _layer_chart(label: str, found: list[Layer]) -> Charts:
    points = [(float(number), layer.snr_db) for number, layer in enumerate(found, 1)]
    worst = worst_layers(found, 3)
    lost = [point for point, layer in zip(points, found, strict=True) if layer in worst]
    series = [Series("after each layer", points, "dots"), Series("where most is lost", lost, "crosses")]
    title = prefixed(label, "signal-to-noise ratio, layer by layer")
    return Charts([Chart(title=title, x=ChartAxis(title="layer"), y=ChartAxis(title="dB"), series=series)])


def _layer_table(label: str, found: list[Layer], brief: bool) -> Table:
    shown = [*worst_layers(found, _MOST_LAYERS_IN_BRIEF - 2), found[0], found[-1]]
    abridged = brief and len(found) > _MOST_LAYERS_IN_BRIEF
    rows = [
        [
            str(number),
            layer.node,
            layer.operator,
            decibels(layer.snr_before_db),
            decibels(layer.snr_db),
            _bar(layer),
        ]
        for number, layer in enumerate(found, 1)
        if not abridged or layer in shown
    ]
    which = f"the ends of {len(found):,} layers, and those that lose most" if abridged else "each layer"
    caption = prefixed(label, f"signal-to-noise ratio at {which}")
    return Table(["layer", "node", "operator", "before", "after", ""], rows, caption)


def _bar(layer: Layer) -> str:
    return "#" * max(0, min(_LONGEST_BAR, round(layer.snr_db / _DB_A_BAR)))


def ruled_out(verify: VerifyResult) -> list[str]:
    """Say what size of error could have passed, where the measured limits are wide enough to matter."""
    checks = verify.outputs.values()
    shares = [check.rms_limit / check.signal for check in checks if check.rms_limit and check.signal]
    if verify.verdict != "pass" or max(shares, default=0) < _NOTABLE_SHARE:
        return []
    return [f"whole outputs were checked only to within {max(shares):.0%} of their spread"]
