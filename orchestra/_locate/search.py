"""The search: which node goes wrong first, and how little of the model still shows it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from orchestra._graph.pieces import Piece
from orchestra._graph.wiring import is_heavy
from orchestra._judge.checks import coarsest
from orchestra._locate.runner import NoAnswerError, PieceRunner, Probing, Values
from orchestra._protocol.probes import SearchStep
from orchestra._result.outputs import Location
from orchestra.plugin import Finding

_MOST_PRUNED = 24  # Dropping nodes one at a time costs a load each.
_STEADY_GROWTH = 2.0  # A node that multiplies the error by more, in units of noise, amplifies it.
_AGREES = (
    "in a new session, with no binding, the provider agrees with the CPU provider on this model. "
    "So the difference comes from the recorded outputs or the other session, from the buffers, "
    "from compiling, or from earlier requests"
)


@dataclass(frozen=True)
class _Suspect:
    node: int
    amplifies: bool = False
    others: tuple[int, ...] = ()
    seen: Values | None = None
    """Every tensor as the provider computed it."""


def _cause(piece: Piece, suspect: _Suspect) -> str:
    if len(piece.nodes) == 1:
        return "node"
    return "amplified" if suspect.amplifies else "combination"


def advance(running: Probing[Location], error: Finding | None) -> SearchStep:
    """`error` is why the last probe gave no answer, if there was one and it gave none."""
    try:
        return SearchStep(probe=running.send(error))
    except StopIteration as finished:
        return SearchStep(location=finished.value)


def search(runner: PieceRunner, folder: Path) -> Probing[Location]:
    try:
        for feed in runner.feeds:
            if wrong := (yield from runner.wrong_outputs(feed)):
                runner.trace(feed, runner.cutter.piece(wrong).nodes)
                return (yield from _Search(runner, tuple(wrong)).run(folder))
    except NoAnswerError as error:
        return Location(reason=str(error))
    return Location(reason=_AGREES, agrees=True)


class _Search:
    def __init__(self, runner: PieceRunner, wrong: tuple[str, ...]) -> None:
        self.runner, self.wrong = runner, wrong
        self.cutter, self.graph = runner.cutter, runner.cutter.index
        self.live = sorted(self.cutter.piece(wrong).nodes)
        self.vanishes = False
        self.rounding = ""
        """How rounding alone accounts for the error, if it does."""
        self._tried: dict[Piece, dict[str, str]] = {}

    def run(self, folder: Path) -> Probing[Location]:
        suspect = yield from self._by_exposing()
        if self.rounding:
            return Location(cause="rounding", reason=self.rounding)
        suspect = suspect or (yield from self._by_cutting())
        found = suspect and (yield from self._smallest(suspect))
        if suspect and suspect.seen and not found:  # It went wrong only because tensors were exposed.
            suspect = yield from self._by_cutting()
            found = suspect and (yield from self._smallest(suspect))
        if not suspect or not found:
            reason = "no piece of the model shows the fault; the whole model and the saved inputs do"
            return Location(reason=reason, vanishes_when_exposed=self.vanishes)
        piece, values, differences = found
        reason = yield from self.runner.export(piece, values, folder)
        tensor, difference = next(iter(differences.items()))
        return Location(
            node=self._name(suspect.node),
            index=list(self.graph.proto.graph.node).index(self.graph.nodes[suspect.node]),  # As in the file.
            operator=self.graph.nodes[suspect.node].op_type,
            tensor=tensor,
            difference=difference,
            cause=_cause(piece, suspect),
            also_wrong=[f'{self.graph.nodes[i].op_type} "{self._name(i)}"' for i in suspect.others],
            vanishes_when_exposed=self.vanishes,
            operators=[self.graph.nodes[index].op_type for index in sorted(piece.nodes)],
            fails_alone=not reason,
            reason=reason,
        )

    def _name(self, node: int) -> str:
        return self.graph.nodes[node].name or self.graph.writes[node][0]

    def _observable(self, nodes: Collection[int]) -> list[str]:
        """Constants are left for the provider to fold, as it would."""
        names = [name for index in sorted(nodes) for name in self.graph.writes[index]]
        return [name for name in names if name in self.wrong or name not in self.graph.constants]

    def _alone(self, node: int) -> Piece:
        return Piece(frozenset({node}), self.graph.writes[node])

    def _by_exposing(self) -> Probing[_Suspect | None]:
        """One run shows every tensor. The CPU then redoes each node from the provider's own inputs."""
        runner, reference = self.runner, self.runner.reference
        try:
            actual = yield from runner.on_provider(
                self.cutter.piece(self._observable(set(self.live))), reference
            )
        except NoAnswerError:
            return None
        differing = runner.differences(actual, reference).keys()
        if differing.isdisjoint(self.wrong):
            self.vanishes = True
            return None
        seen = reference | actual
        diverged = [index for index in self.live if not differing.isdisjoint(self.graph.writes[index])]
        if not diverged:
            return None
        faulty = [index for index in diverged if self._wrong_for_its_inputs(index, seen)]
        self.rounding = self._by_rounding(actual, diverged, faulty)
        if self.rounding:
            return None
        first = next((index for index in faulty or diverged if self._matters(index, seen)), None)
        first = (faulty or diverged)[0] if first is None else first
        return _Suspect(first, not faulty, tuple(index for index in faulty if index != first), seen)

    def _by_rounding(self, actual: Values, diverged: list[int], faulty: list[int]) -> str:
        """Say how rounding accounts for every tensor, or nothing if some node stands out."""
        runner, reference = self.runner, self.runner.reference
        within = f"each of {len(actual):,} tensors is as close as rounding"
        checks = runner.verify(actual, reference, runner.precision)
        if all(check.verdict != "fail" for check in checks.values()):
            return f"{within} at {runner.precision} leaves it, so the limits are too tight for it"
        heavy = [index for index in self.live if is_heavy(self.graph.nodes[index])] or self.live
        # A lower precision shows all through a model, and a wrong node does not.
        if len(set(heavy) & set(faulty)) >= max(2, len(heavy) / 2):
            for lower in ("fp16", "bf16"):
                if coarsest(runner.precision, lower) != runner.precision and not runner.differences(
                    actual, reference, lower
                ):
                    return f"{within} at {lower} leaves it, so the provider seems to compute in that"
        if faulty:
            return ""

        def noises(names: Iterable[str]) -> float:
            found = (checks[name] for name in names if name in checks)
            return max(((c.rms_error or 0.0) / c.noise for c in found if c.noise), default=0.0)

        first = diverged[0]
        if 0 < noises(self.graph.writes[first]) <= _STEADY_GROWTH * noises(self.graph.reads[first]):
            return f'each is right for its inputs, and small errors build up until "{self._name(first)}"'
        return ""

    def _wrong_for_its_inputs(self, node: int, seen: Values) -> bool:
        try:
            expected = self.runner.on_cpu(self._alone(node), seen)
        except NoAnswerError:  # An earlier fault gave it inputs that make no sense.
            return False
        return bool(self.runner.differences({name: seen[name] for name in expected}, expected))

    def _matters(self, node: int, seen: Values) -> bool:
        """Whether its error alone spoils an output. An overflow in a mask, say, does not."""
        own = {name: seen[name] for name in self.graph.writes[node]}
        later = self.cutter.downstream(node)
        reached = [name for name in self.wrong if self.graph.places.get(name) in later]
        outputs = {name: value for name, value in own.items() if name in self.wrong}
        try:
            if reached:
                outputs |= self.runner.on_cpu(self.cutter.piece(reached, later), self.runner.reference | own)
        except NoAnswerError:
            return True
        return bool(self.runner.differences(outputs, self.runner.reference))

    def _by_cutting(self) -> Probing[_Suspect | None]:
        """Find the shortest start of the model that goes wrong, which leaves the fusions inside it alone."""

        def start(count: int) -> Piece:
            needed = {*self.wrong, *(name for index in self.live[count:] for name in self.graph.reads[index])}
            return self.cutter.piece(n for n in self._observable(set(self.live[:count])) if n in needed)

        if not (yield from self._shows(start(len(self.live)))):
            return None
        count = yield from self._least(start, 0, len(self.live))
        writers = {self.graph.places[name] for name in self._tried[start(count)]}
        return _Suspect(sorted(writers)[0])

    def _smallest(self, suspect: _Suspect) -> Probing[tuple[Piece, Values, dict[str, str]] | None]:
        runner, alone = self.runner, self._alone(suspect.node)
        if differences := (yield from self._shows(alone)):
            return alone, runner.reference, differences
        if suspect.seen and not suspect.amplifies:
            try:
                expected = runner.on_cpu(alone, suspect.seen)
                actual = yield from runner.on_provider(alone, suspect.seen)
            except NoAnswerError:
                expected = actual = {}
            if differences := runner.differences(actual, expected):
                return alone, suspect.seen, differences

        before = sorted(self.cutter.piece(alone.outputs).nodes)

        def end(count: int) -> Piece:
            return self.cutter.piece(alone.outputs, set(before[-count:]))

        count = 1
        while not (yield from self._shows(end(count))):
            if count >= len(before):
                return None
            count *= 2
        piece = end((yield from self._least(end, count // 2, count)))
        if len(piece.nodes) <= _MOST_PRUNED:
            for index in sorted(piece.nodes)[:-1]:
                smaller = self.cutter.piece(alone.outputs, piece.nodes - {index})
                if (yield from self._shows(smaller)):
                    piece = smaller
        return piece, runner.reference, self._tried[piece]

    def _least(self, piece_of: Callable[[int], Piece], right: int, wrong: int) -> Probing[int]:
        """Bisect between a size that does not show the fault and one that does."""
        while wrong - right > 1:
            middle = (right + wrong) // 2
            if (yield from self._shows(piece_of(middle))):
                wrong = middle
            else:
                right = middle
        return wrong

    def _shows(self, piece: Piece) -> Probing[dict[str, str]]:
        """What the provider gets wrong when the piece is fed the reference's tensors."""
        if piece.outputs and piece not in self._tried:
            try:
                actual = yield from self.runner.on_provider(piece, self.runner.reference)
            except NoAnswerError:
                actual = {}
            self._tried[piece] = self.runner.differences(actual, self.runner.reference)
        return self._tried.get(piece, {})
