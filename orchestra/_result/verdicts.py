"""What a check can find."""

from __future__ import annotations

from typing import Literal

from orchestra._base.verdicts import EXIT_CODES as EXIT_CODES
from orchestra._base.verdicts import worst as worst

Judgement = Literal["pass", "fail", "inconclusive"]
OptionalJudgement = Literal["pass", "fail", "inconclusive", "skipped"]
