"""The `$summary` placeholder: a seat's events in order, in few tokens, with each speech reduced to its claims."""

from parlour_games.claims import Claim, ClaimKind, extract_claims, get_vocabulary
from parlour_games.engine import Dealt, Event, Said, View
from parlour_games.engine.view import Projection

CLAIM_FORMATS = {
    ClaimKind.ROLE: "claims {value}",
    ClaimKind.SIDE: "claims {value}",
    ClaimKind.TEAMMATE: "teammate {subject}",
    ClaimKind.CHECK: "checked {subject} as {value}",
    ClaimKind.SAVE: "saved {subject}",
    ClaimKind.ACCUSATION: "suspects {subject}",
    ClaimKind.DEFENCE: "trusts {subject}",
    ClaimKind.PLEDGE: "will vote {value}",
}
"""Checkpoints are trained on these words, so they must not change. The other kinds only restate earlier events."""


class Summary(Projection):
    """`lines` has one entry for each event, which is empty for an omitted event. It is append-only."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.vocabulary = get_vocabulary(view.game, view.seats, view.options)
        self.lines: list[str] = []

    def see(self, event: Event) -> None:
        match event:
            case Said():
                claims = extract_claims(event.words, event.seat, self.vocabulary)
                phrases = dict.fromkeys(self._format_claim(claim) for claim in claims if claim.kind in CLAIM_FORMATS)
                speaker = self._format_seat(event.seat) + (f" (to {event.channel})" if event.channel else "")
                line = f"{speaker}: {', '.join(phrases) or 'no claim'}"
            case Dealt() if event.seat == self.viewer:
                line = f"Your role: {event.role}"
            case _:
                line = event.summarize()
        self.lines.append(line and f"{line}\n")

    def _format_claim(self, claim: Claim) -> str:
        return CLAIM_FORMATS[claim.kind].format(
            subject=self._format_seat(claim.subject), value=self._format_seat(claim.value)
        )

    def _format_seat(self, name: str) -> str:
        return "you" if name == self.viewer else name
