"""The true causes of faults, each with the rule by which a report names it rightly."""

import re
from typing import NamedTuple


class Cause(NamedTuple):
    label: str
    accepted: tuple[str, ...]  # the report's `cause` must be one of these,
    words: str = ""  # or its `explanation` must match this

    def named_by(self, cause: str, explanation: str) -> bool:
        return cause in self.accepted or bool(self.words and re.search(self.words, explanation))

    def __or__(self, other: "Cause") -> "Cause":
        """For a fault that both describe truly."""
        words = "|".join(filter(None, (self.words, other.words)))
        return Cause(f"{self.label}, or {other.label}", self.accepted + other.accepted, words)


def _plain(name: str) -> Cause:
    return Cause(name, (name,))


LOST = _plain("lost terms")
DOUBLED = _plain("doubled terms")
SHIFTED_TERMS = _plain("shifted terms")
SHIFTED_ENTRIES = _plain("shifted entries")
SHIFTED_INDICES = _plain("shifted indices")
REPEATED = _plain("repeated entries")
TRANSPOSED = _plain("transposed")
TRIANGLE = _plain("triangle")
UNWRITTEN = _plain("unwritten")
REGION = _plain("region")
NAN = _plain("NaN")
SIGN = _plain("sign")
SCALE = _plain("scale")
OFFSET = _plain("offset")
DIVISOR = _plain("divisor")
FORMULA = _plain("formula")
INITIAL = _plain("initial value")
NARROW_SUMS = _plain("narrow sums")
NARROW_PRODUCTS = _plain("narrow products")
NARROW_RESULT = _plain("narrow result")
CANCELLATION = _plain("cancellation")
SHAPE = _plain("shape")
EXCEPTION = _plain("exception")

OVERRUN = Cause("reads past the end", ("shifted terms",), r"(next|following) row|past the end")
STRIDE = Cause("wrong stride or offset", ("shifted terms",), r"\b(stride|pitch)\b")
RACE = Cause("race", (), r"\brace\b|\bbarrier\b|run to run|between (runs|calls)")
STALE = Cause("stale memory", ("initial value", "offset"), r"uninitiali[sz]ed|\bstale\b")
