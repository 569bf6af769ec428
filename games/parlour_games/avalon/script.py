"""The order of play of an imported Avalon log, and the outcomes whose moves the log does not record."""

from collections import deque
from collections.abc import Iterable, Sequence

LEAD, SPEAK, PROPOSE, DRAW, VOTE = "lead", "speak", "propose", "draw", "vote"
MISSION, ASSASSINATION = "mission", "assassination"
SUCCESS, FAIL, HIT, MISS = "success", "fail", "hit", "miss"


class Script:
    """A queue of the entries in `given["script"]`. It is empty for a match that was not imported.

    | entry | meaning |
    |---|---|
    | `[LEAD, seat]` | `seat` leads the next proposal |
    | `[SPEAK, seat]`, `[PROPOSE, seat]` | `seat` is asked for a message, or for a team |
    | `[DRAW, *team]` | `team` is proposed at random, because the leader timed out |
    | `[VOTE, result, *team]` | The logged vote |
    | `[MISSION, SUCCESS or FAIL]` | The result of a mission that one card fails. No seat is asked for a card. |
    | `[ASSASSINATION, HIT or MISS]` | The assassination's result. No seat is asked for a target. |

    A fork can differ from the log. The first vote with another team or result clears the queue, and the match then
    continues by its options alone.
    """

    def __init__(self, entries: Iterable[Sequence[str]]) -> None:
        self.entries = deque(map(tuple, entries))

    def pop_entry(self, *kinds: str) -> tuple[str, ...]:
        """Remove and return the next entry if it has one of `kinds`. Otherwise return an empty tuple."""
        return self.entries.popleft() if self.entries and self.entries[0][0] in kinds else ()

    def check_vote(self, result: str, team: Sequence[str]) -> None:
        """Remove the next entry, and clear the queue unless it is a vote on `team` with `result`."""
        if self.pop_entry(VOTE) != (VOTE, result, *team):
            self.entries.clear()
