import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parlour_games.bots import stances
from parlour_games.claims import extract_claims
from parlour_games.one_night.claims import parse_night_claim
from parlour_games.one_night.roles import CENTRE
from tests.claims.labelled_messages import get_default_vocabulary

SEATS = ("Alice", "Bob", "Carol", "Dave", "Frank", "Mary Ann", "Mary", "Zoë", "J. R")
REAL_GAMES_DIRECTORY = Path(__file__).parents[3] / "shared/data/multi-round-avalon"

# Line format: text | suspected seats | trusted seats
SENTENCES = """
I suspect Bob. | Bob |
bob sus | Bob |
BOB IS THE WOLF!!! | Bob |
@bob is lying lol | Bob |
Bob’s lying. | Bob |
Bob's story is fishy | Bob |
Bob = wolf | Bob |
I checked Bob: werewolf. | Bob |
I checked Bob and he is a wolf. | Bob |
Bob has been very quiet. I don't trust him. | Bob |
Bob? I don't trust him. | Bob |
Bob, you're lying. | Bob |
The spy is Bob. | Bob |
My top suspect is Bob | Bob |
I have a bad feeling about Bob. | Bob |
Bob worries me. | Bob |
Bob seems off today | Bob |
Bob is acting really weird | Bob |
I vote Bob | Bob |
Let's vote Bob out. | Bob |
We should vote out Bob. | Bob |
My vote goes to Bob. | Bob |
I'm voting nein on Bob. | Bob |
Keep Bob and Carol off the next mission. | Bob, Carol |
I'd avoid Bob/Carol for now. | Bob, Carol |
Bob, Carol and Dave are all suspicious. | Bob, Carol, Dave |
Either Bob or Carol is evil. | Bob, Carol |
I don't trust Bob. | Bob |
i dont trust bob at all | Bob |
I do not want Bob on this team. | Bob |
I'm not comfortable with Bob. | Bob |
I don't buy Bob's claim. | Bob |
Bob cannot be trusted. | Bob |
Bob isn't telling the truth. | Bob |
I doubt Bob is good. | Bob |
I trust neither Bob nor Carol. | Bob, Carol |
No doubt Bob is a fascist. | Bob |
No, Bob is the murderer. | Bob |
I trusted Bob at first, but now he looks guilty. | Bob |
I believe Bob is the wolf. | Bob |
To be frank, Bob is lying. | Bob |
I trust Bob. | | Bob
Bob is clean, I can vouch for him. | | Bob
Bob is not evil. | | Bob
I don't think Bob is the spy. | | Bob
I don't suspect Bob any more. | | Bob
I doubt that Bob is lying. | | Bob
There's no way Bob is a wolf. | | Bob
Neither Bob nor Carol is evil. | | Bob, Carol
Don't vote for Bob! | | Bob
Bob checks out. | | Bob
I'm voting ja for Bob. | | Bob
I'd be happiest with Alice–Bob–me. | | Alice, Bob
I'd prefer a team like {Alice, Bob}. | | Alice, Bob
I trust Bob, not Carol. | Carol | Bob
I trust Bob more than Carol. | Carol | Bob
Carol, not Bob, is the wolf. | Carol | Bob
I trust Bob, Carol is lying. | Carol | Bob
I trust Bob and suspect Carol. | Carol | Bob
Bob is good and Carol is evil. | Carol | Bob
Bob seems honest, but Carol's answer was evasive. | Carol | Bob
Send Alice and Bob, and leave Carol out. | Carol | Alice, Bob
I agree with Bob, Carol is sus. | Carol |
Bob, Carol is lying to you. | Carol |
Bob is right that Carol is evil. | Carol |
Mary Ann is lying. I trust Mary. | Mary Ann | Mary
ZOË is evil. J. R is good. | Zoë | J. R
Is Bob evil? | |
Bob, do you trust Carol? | |
If Bob is evil, we lose. | |
If Bob is good then Carol is lying. | Carol |
Alice says Bob is evil. | |
Alice suspects Bob. | |
Bob voted against Carol. | |
Bob makes a good point. | |
Good morning Bob | |
I'll vote with Bob. | |
I'll vote for Bob's team. | |
Bobby is evil. | |
I am good. | |
@1 is evil, and Bob knows. | |
"""


@pytest.mark.parametrize("line", SENTENCES.strip().splitlines())
def test_stances_finds_suspected_and_trusted_seats(line):
    text, suspected, trusted = (part.strip() for part in line.split("|"))
    expected = {name: sign for names, sign in ((suspected, 1), (trusted, -1)) for name in names.split(", ") if name}
    assert stances(text, SEATS) == expected


WORDS = st.sampled_from([*SEATS, *SENTENCES.split()])
FRAGMENTS = st.sampled_from(
    [*SEATS, "vote ", "I am the Seer. I checked ", " is a wolf", ", not ", ",", "_", "_1_", "99", " "]
)


def test_digits_are_not_parsed_as_seat_indexes():
    assert stances("Bob, not Carol,3 times over, is the wolf", SEATS).keys() <= {"Bob", "Carol"}
    assert stances("Bob, not Carol,3 votes. I trust Dave", SEATS) == {"Dave": -1}
    assert not extract_claims("vote __1_2_", "Alice", get_default_vocabulary("werewolf", SEATS))


def test_name_with_multi_character_case_fold_is_matched():
    seats = ("Alice", "ALİ", "Carol")
    assert stances("I suspect ALİ.", seats) == {"ALİ": 1}
    assert extract_claims("Vote for ALİ.", "Alice", get_default_vocabulary("one_night", seats))[0].subject == "ALİ"
    assert stances("I suspect ALİ5", seats) == {}


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(FRAGMENTS | st.text(max_size=2), max_size=12).map("".join))
def test_parsed_claims_refer_only_to_named_seats(text):
    claim = parse_night_claim("Alice", text, get_default_vocabulary("one_night", SEATS))
    seen = set(claim.seen) - set(CENTRE) if claim else ()
    for seat in (*stances(text, SEATS), *seen):
        assert seat.casefold() in text.casefold().replace("@", "")


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.one_of(st.text(), st.lists(WORDS, max_size=30).map(" ".join)))
def test_stances_refer_only_to_named_seats(text):
    for seat, stance in stances(text, SEATS).items():
        assert seat.casefold() in text.casefold().replace("@", "")
        assert stance in (1, -1)


def test_stances_of_real_leaders_match_their_proposals():
    if not REAL_GAMES_DIRECTORY.is_dir():
        pytest.skip("The published Avalon games are not beside this checkout.")
    agreements = []
    for path in REAL_GAMES_DIRECTORY.rglob("all_games.json"):
        for game in json.loads(path.read_text(encoding="utf-8"))["games"]:
            seats = tuple(player["name"] for player in game["players"])
            for mission in game["missions"]:
                proposal = mission["proposals"][0]
                for message in mission["discussion"]:
                    if message["player"] == proposal["leader"]:
                        parsed_stances = stances(message["content"], seats)
                        agreements += [
                            (seat in proposal["team_members"]) == (sign < 0) for seat, sign in parsed_stances.items()
                        ]
    assert len(agreements) > 300
    assert sum(agreements) / len(agreements) > 0.75
