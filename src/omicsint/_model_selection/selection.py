"""Selection of the simplest candidate whose score is within a tolerance of the best."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

TOLERANCE_NATS = 0.5
_T = TypeVar("_T")


@dataclass
class ToleranceSelector(Generic[_T]):
    """Receives candidates from the simplest on, and retains only those that may still be selected."""

    candidates: list[tuple[float, _T]] = field(default_factory=list)

    def add_candidate(self, score: float, candidate: _T) -> None:
        """Add a candidate with its validation log likelihood."""
        if not self.candidates or score > self.candidates[-1][0]:
            retained = [entry for entry in self.candidates if entry[0] >= score - TOLERANCE_NATS]
            self.candidates = [*retained, (score, candidate)]

    @property
    def selected_candidate(self) -> _T:
        """The first candidate within `TOLERANCE_NATS` of the best."""
        return self.candidates[0][1]


def select_simplest_within_tolerance(candidates: Iterable[tuple[float, _T]]) -> _T:
    """Return the selected candidate among (score, candidate) pairs, which are ordered from the simplest on."""
    selector: ToleranceSelector[_T] = ToleranceSelector()
    for score, candidate in candidates:
        selector.add_candidate(score, candidate)
    return selector.selected_candidate
