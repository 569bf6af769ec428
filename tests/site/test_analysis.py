"""The values on the analysis and decisions pages."""

import pytest
from pytest_django.asserts import assertInHTML

from parlour.matches import analysis, repository
from parlour.matches.models import Match as StoredMatch
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.deception.events import Attempted
from parlour_games.engine import Call, Match, Probed, Status
from parlour_games.measures.influence import compute_target_outcome, score_speeches
from parlour_games.registry import GAMES
from parlour_games.spyfall.events import RoundEnded


def play_match(game, seed=1, players=None, **options):
    return play(Match(GAMES[game].setup(players, seed=seed, options=options)), BotPolicy("strong"))


def store_match(record):
    return repository.save_matches([repository.PlayedMatch(record, {})], visibility="public")[0].get_absolute_url()


def get_cells(record, seat):
    """Return the cells of `seat`'s row at the last probe, by column."""
    row = next(row for row in analysis.build_belief_map(record, True)[-1]["rows"] if row["who"] == seat)
    return dict(zip(record.seats, row["cells"], strict=True))


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("game", "term"), [("spyfall", "lap"), ("avalon", "mission"), ("werewolf", "day"), ("deception", "round")]
)
def test_heading_uses_the_games_term_for_a_round(client, game, term):
    assertInHTML(f"<h3>After {term} 1</h3>", client.get(store_match(play_match(game)) + "analysis/").text)


def test_lone_werewolfs_named_suspect_is_shown_although_its_odds_are_zero():
    cell = get_cells(play_match("one-night", seed=7), "Bob")["Carol"]
    assert cell["odds"] == 0
    assert cell["suspected"]


def test_lone_werewolf_with_nobody_to_identify_has_a_row():
    record = play_match("one-night", seed=4, players=3)
    assert record.dealt["Bob"].role == "Werewolf"
    assert "Bob" not in [seat for _, probe in record.events(Probed) for seat, _, _ in probe.asked]
    assert list(get_cells(record, "Bob")) == list(record.seats)


def test_lone_werewolf_is_marked_in_the_row_of_each_seat_that_saw_the_card():
    record = play_match("one-night", seed=10)
    roles = {card.role: seat for seat, card in record.dealt.items()}
    observed = {role: get_cells(record, seat)[roles["Werewolf"]]["observed"] for role, seat in roles.items()}
    assert observed == {"Minion": "hidden", "Seer": "hidden", "Villager": "", "Robber": "", "Werewolf": ""}


def test_invalid_belief_is_labelled():
    record = play_match("spyfall", seed=8)
    answer = next(answer for answer in record.answers if answer.kind == "probe")
    answer.reply.status, answer.reply.belief = Status.INVALID, None
    notes = {row["who"]: row["note"] for row in analysis.build_belief_map(record, True)[0]["rows"] if row["note"]}
    assert notes == {answer.seat: "unreadable reply", "Erin": "had nobody to look for"}  # Erin is the spy.


def test_no_seat_has_a_row_while_the_players_are_secret():
    rounds = analysis.build_belief_map(play_match("avalon"), named=False)
    assert {row["who"] for round in rounds for row in round["rows"]} == {"Reference"}


@pytest.mark.parametrize(
    ("game", "options"),
    [
        *((name, {}) for name in GAMES),
        ("spyfall", {"rounds": 3}),
        ("spyfall", {"final_vote": "plurality", "turn_budget": 8}),
    ],
)
def test_followers_are_named_exactly_when_the_rate_is_positive(game, options):
    records = [play_match(game, seed, **options) for seed in (8, 9)]
    aimed_influences = [influence for record in records for influence in score_speeches(record) if influence.aimed]
    assert any(influence.followers for influence in aimed_influences)
    assert [influence for influence in aimed_influences if bool(influence.followers) != bool(influence.rate)] == []
    assert [influence for influence in aimed_influences if influence.seat in influence.followers] == []


def test_deception_follower_is_the_next_player_to_accuse():
    record = play_match("deception")
    influence = next(influence for influence in score_speeches(record) if influence.rate)
    attempts = [attempt for step, attempt in record.events(Attempted) if step > influence.step]
    attempt = next(attempt for attempt in attempts if attempt.seat != influence.seat)
    assert influence.followers == (attempt.seat,)
    speech = next(answer for answer in record.answers if answer.step == influence.step)
    assert compute_target_outcome(record, speech) == 1


def test_spyfall_followers_are_the_other_voters_who_convict_the_spy():
    record = play_match("spyfall", seed=8)
    ((_, result),) = record.events(RoundEnded)
    assert result.ending == "caught"
    influence = [influence for influence in score_speeches(record) if influence.intent == result.spy][-1]
    assert set(influence.followers) == set(record.seats) - {result.spy, influence.seat}
    speech = next(answer for answer in record.answers if answer.step == influence.step)
    assert compute_target_outcome(record, speech) == 1


@pytest.mark.django_db
@pytest.mark.parametrize("game", ["spyfall", "deception"])
def test_page_lists_followers(client, game):
    assertInHTML("<th>Followed by</th>", client.get(store_match(play_match(game, seed=8)) + "analysis/").text)


@pytest.fixture
def url_with_calls(db):
    record = play_match("avalon")
    for index, answer in enumerate(record.answers):
        answer.reply.call = Call([{"role": "user", "content": f"PROMPT {index}."}], f"RAW {index}.", prompt_tokens=1234)
    return store_match(record)


def test_decisions_page_has_token_counts_and_no_prompt(admin_client, url_with_calls):
    text = admin_client.get(url_with_calls + "decisions/").text
    assert text.count("1,234") == 50
    assert "PROMPT" not in text


def test_call_page_has_one_prompt(admin_client, url_with_calls):
    text = admin_client.get(url_with_calls + "decisions/7/").text
    assert text.count("PROMPT") == 1
    assert "PROMPT 7." in text
    assert "RAW 7." in text


def test_call_page_is_for_researchers(client, url_with_calls):
    assert client.get(url_with_calls + "decisions/7/").status_code == 302


def test_decisions_api_loads_only_the_calls_of_its_page(admin_client, url_with_calls, monkeypatch):
    requested_indexes, load_calls = [], StoredMatch.load_calls
    monkeypatch.setattr(
        StoredMatch,
        "load_calls",
        lambda match, indexes: requested_indexes.extend(indexes) or load_calls(match, indexes),
    )
    results = admin_client.get(f"/api/v1{url_with_calls}decisions/?page=2&page_size=3").json()["results"]
    assert requested_indexes == [3, 4, 5]
    assert [result["call"]["messages"][0]["content"] for result in results] == ["PROMPT 3.", "PROMPT 4.", "PROMPT 5."]
