"""Speech generation for Secret Hitler's bots. Stated reasons are public facts or repeat the bot's own claim."""

from collections.abc import Mapping
from itertools import takewhile
from random import Random

from parlour_games.secret_hitler.board import HitlerBoard
from parlour_games.secret_hitler.roles import FASCIST, LIBERAL

OPENING_LINES = (
    "We have nothing to go on yet, so let them draw.",
    "Somebody has to govern first. Yes from me.",
    "Let's see a policy and hear the claims.",
    "A hand of cards will tell us more than talk. I approve.",
    "Fine by me. We can compare stories afterwards.",
    "No record yet, so no objection.",
    "I'll give them a turn, and watch what comes out.",
)
PRESIDENT_LINES = (
    "I've picked {who}. Give us a turn.",
    "{who} is my Chancellor. Vote us in.",
    "I want to govern with {who}.",
)
NOMINEE_LINES = (
    "Elect us, and I'll enact any liberal policy I'm passed.",
    "I'm glad to serve.",
    "I accept. Judge me by the policy.",
)
APPROVE_LINES = (
    "This pair gets my vote.",
    "I'll approve.",
    "Let them govern.",
    "Yes from me.",
    "I can back this government.",
    "I'm in favour.",
)
REJECT_LINES = (
    "I'm voting no.",
    "Not this pair.",
    "I'd wait for a better government.",
    "No from me.",
    "Let's skip this one.",
    "I'll reject.",
)
TRACKER_LINES = (
    "One more failure and the deck decides for us.",
    "The tracker is at two.",
    "I'd rather not gamble on the top card.",
)
HITLER_RISK_LINES = (
    "{who} has never been tested as Chancellor this late.",
    "With {down} policies down, electing {who} could end the game.",
)
PREFERENCE_LINES = ("I'd rather see {who} in office.", "{who} should be in this government.", "Why leave {who} out?")
SUSPECT_LINES = (
    "I don't trust {who}.",
    "{who} looks suspicious to me.",
    "I think {who} is a fascist.",
    "I'm wary of {who}.",
)
TRUST_LINES = (
    "I trust {who}.",
    "{who} looks clean to me.",
    "I think {who} is a liberal.",
    "{who} seems honest so far.",
)


def list_reasons(board: HitlerBoard, target: str, party: str) -> list[str]:
    """Return sentences of evidence that `target` is in `party`. They omit the name, which the preceding sentence
    gives."""
    own_seat, reasons = board.viewer, []
    investigator, claimed_party = board.investigations.get(target, ("", ""))
    if claimed_party == party:
        reasons.append(
            "I saw the party card myself." if investigator == own_seat else f"That is what {investigator} reported."
        )
    if party == FASCIST and board.investigations.get(own_seat) == (target, FASCIST):
        reasons.append("That report on me was made up.")
    for session in board.sessions:
        government = (session.president, session.chancellor)
        if target not in government or session.result != party:
            continue
        other = government[government[0] == target]
        if not session.conflict:
            partner = "me" if other == own_seat else other
            reasons += [f"Look at what they enacted with {partner}.", f"Remember their turn in office with {partner}."]
        elif other != own_seat:
            reasons.append(f"Their story and {other}'s don't add up.")
        elif own_seat == session.president:
            reasons.append("I passed them a choice, and you saw what they played.")
        else:
            reasons.append("They gave me no choice, whatever they claim.")
    return reasons


def compose_speech(board: HitlerBoard, odds: Mapping[str, float], approve: bool, recent_text: str, rng: Random) -> str:
    """Return a speech on the nominated government that is consistent with `odds` and repeats no line of
    `recent_text`."""
    own_seat, prior = board.viewer, board.hidden_count / (len(board.seats) - 1)

    def choose_line(lines: tuple[str, ...] | list[str], target: str = board.chancellor) -> str:
        formatted_lines = [text.format(who=target, down=board.track[FASCIST]) for text in lines]
        return rng.choice([text for text in formatted_lines if text not in recent_text] or [""])

    if approve and own_seat in (board.president, board.chancellor):
        position = choose_line(PRESIDENT_LINES if own_seat == board.president else NOMINEE_LINES)
    elif approve and not board.sessions:
        position = choose_line(OPENING_LINES)
    else:
        position = choose_line(APPROVE_LINES if approve else REJECT_LINES)
    members = [seat for seat in (board.president, board.chancellor) if seat != own_seat]
    most_suspect_member, least_suspect_member = max(members, key=odds.__getitem__), min(members, key=odds.__getitem__)
    most_trusted, *_, most_suspect = sorted((seat for seat in board.living if seat != own_seat), key=odds.__getitem__)
    if not approve and odds[most_suspect_member] > prior + 0.08:
        reason_parts = [
            choose_line(SUSPECT_LINES, most_suspect_member),
            choose_line(list_reasons(board, most_suspect_member, FASCIST)),
        ]
    elif not approve and board.in_hitler_zone and board.chancellor not in (own_seat, *board.not_hitler):
        reason_parts = [choose_line(HITLER_RISK_LINES)]
    elif (
        approve
        and odds[least_suspect_member] < prior - 0.1
        and (reasons := list_reasons(board, least_suspect_member, LIBERAL))
    ):
        reason_parts = [choose_line(TRUST_LINES, least_suspect_member), choose_line(reasons)]
    elif approve and board.tracker == 2:
        reason_parts = [choose_line(TRACKER_LINES)]
    elif not approve and most_trusted not in members and odds[most_trusted] < prior - 0.1:
        reason_parts = [choose_line(PREFERENCE_LINES, most_trusted)]
    elif odds[most_suspect] > 0.75 and most_suspect not in members and rng.random() < 0.5:
        reason_parts = [
            choose_line(SUSPECT_LINES, most_suspect),
            choose_line(list_reasons(board, most_suspect, FASCIST)),
        ]
    else:
        reason_parts = []
    # Drop the evidence sentence if the sentence that names its subject is empty.
    return " ".join(filter(None, [*takewhile(bool, reason_parts), position]))
