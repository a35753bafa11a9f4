"""What an operator has ordered for an application or a queue."""

from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum

from dibs_core.words import shown_id


class Action(StrEnum):
    HOLD = "hold"
    BOOST = "boost"


@dataclass(frozen=True, slots=True)
class Control:
    action: Action
    namespace: str
    """Empty for a queue."""
    name: str
    """An application's id, or a queue's path."""
    since: float
    reason: str = ""
    uids: frozenset[str] = frozenset()
    """Of the application's controllers and pods. They tell it from a later one with the same id."""

    @property
    def key(self) -> tuple[str, str]:
        return self.namespace, self.name

    @property
    def subject(self) -> str:
        return (
            f"application {self.namespace}/{shown_id(self.name)}" if self.namespace else f"queue {self.name}"
        )

    @property
    def notice(self) -> str:
        """For a list of controls, where nothing else names the subject."""
        return f"{self.subject}: {self._sentence()}"

    def __str__(self) -> str:
        return self._sentence("" if self.namespace else f" with queue {self.name}")

    def _sentence(self, scope: str = "") -> str:
        done = "Held" if self.action is Action.HOLD else "Boosted"
        since = datetime.fromtimestamp(self.since, UTC).strftime("%Y-%m-%d %H:%M UTC")
        return f"{done}{scope} since {since}{': ' * bool(self.reason)}{self.reason.rstrip('.')}."


@dataclass(frozen=True, slots=True, kw_only=True)
class SpentBudget(Control):
    """The hold that a queue puts on itself, with `exhausted: wait`. Its `reason` is the whole sentence."""

    until: float

    def __str__(self) -> str:
        return self.reason
