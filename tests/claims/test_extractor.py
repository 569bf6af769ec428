"""The pattern-based claim extractor. The patterns were developed on `MESSAGES`, and never on held_out.txt."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parlour_games.claims import Claim, ClaimKind, extract_claims
from parlour_games.registry import GAMES
from tests.claims.labelled_messages import count_outcomes, extract_labels, get_default_vocabulary, parse_lines

MESSAGES = """
werewolf | I am the Seer. I checked Alice: wolf. | role Seer; check Alice wolves
werewolf | Seer here. Alice came up red last night. | role Seer; check Alice wolves
werewolf | im the seer | role Seer
werewolf | Listen, I’M THE REAL SEER! | role Seer
werewolf | As the Witch, I saved Bob. | role Witch; save Bob
werewolf | Don't vote me, I'm the Witch | role Witch
werewolf | I told you already that I'm the Hunter. | role Hunter
werewolf | I am not the Seer. |
werewolf | I don't claim I'm the Seer. |
werewolf | Bob says I am the Seer. |
werewolf | If I'm the Seer, why am I alive |
werewolf | I'm the Seer's friend. |
werewolf | So I'm the Witch now? |
werewolf | As the Seer said, we need to be careful. |
werewolf | I'm good with that plan. |
werewolf | I'm no wolf. | side good
werewolf | I checked Bob last night. He's a werewolf. | check Bob wolves
werewolf | I'm the Seer. Bob is not a wolf. | role Seer; check Bob good
werewolf | I looked at Bob and Carol, both good | check Bob good; check Carol good
werewolf | Bob came back wolf, Carol came back clean. I think Dave is evil. | check Bob wolves; check Carol good; accusation Dave
werewolf | Tonight I'll check whether Bob is a wolf. |
werewolf | Alice did not come up red. I checked her, and she's clean. | check Alice good
werewolf | Seer here. Alice didn't come up red last night. | role Seer; check Alice good
werewolf | My check on Alice came back as a werewolf. | check Alice wolves
werewolf | Last night I inspected Alice and she turned out to be one of the wolves. | check Alice wolves
werewolf | I'm the seer and I saw that Alice is a wolf | role Seer; check Alice wolves
werewolf | Alice is a wolf. I checked her last night. | check Alice wolves
werewolf | Alice is a werewolf, I'm the Seer. | role Seer; check Alice wolves
werewolf | I peeked at Alice - wolf. Vote her. | check Alice wolves; pledge Alice
werewolf | I investigated Alice and the result was werewolf. | check Alice wolves
werewolf | I checked Alice and they are not good. | check Alice wolves
werewolf | My night check revealed Alice as a wolf. | check Alice wolves
werewolf | Seer claim: Alice is red. | role Seer; check Alice wolves
werewolf | I'm the Seer; last night's result: Alice is a werewolf. | role Seer; check Alice wolves
werewolf | I am the Seer and Alice is a wolf, I checked. | role Seer; check Alice wolves
werewolf | I got a red check on Alice. | check Alice wolves
werewolf | I checked Alice, not Bob, and got a wolf. | check Alice wolves
werewolf | Bob, I checked you and you're a wolf. | check Bob wolves
werewolf | I checked Alice. Good. I checked Bob. Wolf. | check Alice good; check Bob wolves
werewolf | I never checked Alice, and I don't know if she's a wolf. |
werewolf | I would have checked Alice, and found a wolf. |
werewolf | Bob says he checked Alice and she's a wolf. | hearsay Bob
werewolf | Bob claims Seer. Alice came up red. | hearsay Bob
werewolf | Bob claims to be the Seer and says Alice came up red. | hearsay Bob
werewolf | Bob checked Alice: wolf. | hearsay Bob
werewolf | Bob's check on Alice came back wolf. | hearsay Bob
werewolf | Bob said: "I am the Seer. I checked Alice: wolf." | hearsay Bob
werewolf | Bob said, I checked Alice and she is a wolf. | hearsay Bob
werewolf | I heard that Alice came up red. |
werewolf | Alice came up red, according to Bob. | hearsay Bob
werewolf | Alice came up red, says Bob. | hearsay Bob
werewolf | Bob says Alice is a wolf, but I checked her and she is good. | hearsay Bob; check Alice good
werewolf | Suppose I checked Alice and she came up red. |
werewolf | If I were the Seer, I'd say that Alice came up red. |
werewolf | I'm not the Seer, but Alice is a wolf. | accusation Alice
werewolf | Let's vote for Bob | pledge Bob
werewolf | Don't vote Bob, vote Carol. | defence Bob; pledge Carol
werewolf | I won't vote for Bob. | defence Bob
werewolf | Should we exile Bob? |
werewolf | vote _99_ |
werewolf | Bob is a wolf. Vote Bob out with me. | accusation Bob; pledge Bob
werewolf | Carol voted for Bob. | vote Carol Bob
werewolf | On day 1 Bob named Carol, then voted for Dave. | hearsay Bob; vote Bob Dave
werewolf | Bob didn't join the vote on Carol on day 1. | vote Bob not Carol
werewolf | When Carol went out, Bob was voting elsewhere. | death Carol; vote Bob not Carol
werewolf | Bob voted the same way as Carol on day 2. | same_vote Bob Carol
werewolf | Bob wanted Carol out, then died in the night. | hearsay Bob; death Bob
werewolf | Bob pointed at Carol, and was dead by morning. | hearsay Bob; death Bob
werewolf | A quiet night. That will be the Witch at work. | death_count 0
werewolf | I'm with Bob on this one. Carol looks suspicious. | hearsay Bob; accusation Carol
werewolf | Bob and Carol can't both be the Seer. | hearsay Bob; hearsay Carol
avalon | We are on the evil side | side evil
avalon | Trust my fellow evil Bob. | teammate Bob
avalon | You think I am evil, but if I am evil, why would I say so? |
avalon | I will approve. | pledge approve
avalon | I won't approve this team. | pledge reject
avalon | Bob rejected it. |
"""  # noqa: E501


@pytest.mark.parametrize(("game_name", "message", "expected"), parse_lines(MESSAGES))
def test_message_yields_its_labels(game_name, message, expected):
    assert extract_labels(game_name, message) == expected


def test_hearsay_quotes_the_reported_claims():
    claims = extract_claims(
        "Bob claims Seer and says he checked Alice: wolf.", "Erin", get_default_vocabulary("werewolf")
    )
    assert [claim.quoted for claim in claims] == [
        Claim(ClaimKind.ROLE, "Bob", "Seer"),
        Claim(ClaimKind.CHECK, "Alice", "wolves"),
    ]


def test_numbered_seats_are_matched_by_number():
    vocabulary = get_default_vocabulary("avalon", tuple(f"player-{number}" for number in range(1, 7)))
    claims = extract_claims("After quest 2, I trust p3 and player 4. 5 is evil.", "player-1", vocabulary)
    assert {claim.subject: claim.value for claim in claims} == {
        "player-3": "good",
        "player-4": "good",
        "player-5": "evil",
    }


FRAGMENTS = st.sampled_from([*MESSAGES.split(), "_1_", "_", '"', "'", ",", "\n", "İ", "day 99999", "me", "I"])


@settings(max_examples=250, derandomize=True, deadline=None)
@given(st.sampled_from(list(GAMES)), st.lists(FRAGMENTS | st.text(max_size=2), max_size=25).map(" ".join))
def test_claims_name_only_the_speaker_and_mentioned_seats(game_name, message):
    for claim in extract_claims(message, "Erin", get_default_vocabulary(game_name)):
        assert claim.subject in ("", "Erin") or claim.subject.casefold() in message.casefold()


@pytest.mark.parametrize("phrase", ["really ", "the only ", "Bob, ", "vote really is "])
def test_repeated_phrase_causes_no_exponential_backtracking(phrase):
    assert extract_labels("werewolf", f"I'm the Seer. I am {phrase * 100}x") == {"role Seer"}


def test_held_out_precision_and_recall():
    """`pytest -s` prints the table in docs/figures.md."""
    text = Path(__file__).with_name("held_out.txt").read_text(encoding="utf-8")
    # The frozen file has the board game's names for Secret Hitler's ballots.
    counts = count_outcomes(
        parse_lines(text.replace("pledge ja", "pledge approve").replace("pledge nein", "pledge reject"))
    )
    for kind in sorted({kind for kind, _ in counts}):
        print(kind, *(f"{outcome} {counts[kind, outcome]}" for outcome in ("correct", "extracted", "expected")))
    assert counts["all", "correct"] / counts["all", "extracted"] > 0.85
    assert counts["all", "correct"] / counts["all", "expected"] > 0.7
