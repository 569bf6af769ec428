"""Interventions on a collection and on one message, with bot listeners and a tiny model."""

import json
from random import Random

import pytest
from django.core.management import CommandError, call_command

from parlour.agents.models import Agent
from parlour.matches import repository
from parlour_evaluation.interventions import execution
from parlour_evaluation.interventions.creation import create_intervention
from parlour_evaluation.interventions.models import Intervention
from parlour_evaluation.interventions.results import PairOutcomes, build_result, compute_statistic
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import InvalidInputError, Match
from parlour_games.interventions.continuations import Continuation, play_continuations
from parlour_games.interventions.messages import list_messages
from parlour_games.interventions.wording import substitute_words
from parlour_games.registry import GAMES
from tests.tiny_model import write_tiny_model


def play_game(seed, game="werewolf"):
    return play(Match(GAMES[game].setup(6 if game == "werewolf" else None, seed)), BotPolicy())


@pytest.fixture
def matches(db):
    games = [repository.PlayedMatch(play_game(seed), {}) for seed in range(6)]
    return repository.save_matches(games, collection=repository.get_or_create_collection("talk"))


def run_intervention(**settings):
    intervention = create_intervention("talk", {"messages": 6, "per_game": 1, **settings})
    intervention.claim_and_run()
    assert intervention.state == "done", intervention.error
    return intervention


def get_cell(intervention, measure, column):
    return next(row for row in build_result(intervention).tables[0].rows if row.name == measure).cells[column]


@pytest.mark.parametrize("game", GAMES)
def test_unchanged_message_reproduces_the_game(game):
    original = play_game(0, game)
    message = Random(0).choice(list_messages(original))
    turns, policies = {message.answer.seat: message.text}, dict.fromkeys(original.seats, BotPolicy())
    continuation = Continuation(message, turns, policies, original.sampling_seed)
    play_continuations([continuation], lambda: None)
    assert continuation.match.log == original.log
    assert continuation.compute_outcomes(continuation)["changed_ballots"] in (0, None)


def test_defending_the_target_lowers_suspicion_and_the_placebo_does_not(matches):
    intervention = run_intervention(edit="replace", text="I trust $target.", speakers="majority")
    assert str(intervention) == "Replacing messages in talk (bot listeners)"
    assert {pair.side for pair in intervention.pairs.all()} == {"good"}
    assert get_cell(intervention, "Suspicion of the message's target", "Edit").value < -0.03
    assert abs(get_cell(intervention, "Suspicion of the message's target", "Placebo").value) < 0.01


def test_reassigned_message_changes_only_its_speaker(matches):
    for pair in run_intervention(edit="reassign", messages=3).pairs.all():
        control, edited = (json.dumps(pair.events[branch][:2]) for branch in ("control", "edited"))
        text = json.dumps(pair.texts["control"])
        assert text in json.dumps(pair.events["control"][0])
        assert text in json.dumps(pair.events["edited"][1])
        assert control.replace(text, '""') == edited.replace(text, '""')


def test_placebo_changes_the_words_and_keeps_the_claims():
    messages = [message for seed in range(10) for message in list_messages(play_game(seed))]
    placebos = [substitute_words(message.text, Random(0)) for message in messages]
    assert all(placebo != message.text for message, placebo in zip(messages, placebos, strict=True))
    changed = [
        (message.text, placebo)
        for message, placebo in zip(messages, placebos, strict=True)
        if set(message.extract_claims(placebo)) != set(message.extract_claims(message.text))
    ]
    assert len(changed) <= 0.03 * len(messages), changed


def test_interrupted_run_resumes_to_the_same_result(matches, monkeypatch):
    expected = list(run_intervention(edit="remove", messages=3).pairs.values_list("outcomes", flat=True))
    monkeypatch.setattr(execution, "BATCH_SIZE", 1)
    intervention = create_intervention("talk", {"edit": "remove", "messages": 3, "per_game": 1})
    intervention.on_progress = lambda: intervention.done == 1 and intervention.cancel()
    intervention.claim_and_run()
    assert (intervention.state, intervention.done) == ("cancelled", 1)
    intervention.as_queryset().update(state="queued")
    resumed = Intervention.objects.get(pk=intervention.pk)
    resumed.claim_and_run()
    assert list(resumed.pairs.values_list("outcomes", flat=True)) == expected


def test_model_rewrites_words_the_placebo_and_listens(matches, tmp_path):
    config = {"kind": "local", "model": write_tiny_model(tmp_path), "style": "digest", "max_tokens": 24}
    Agent.objects.create(name="tiny", config=config)
    settings = {"edit": "rewrite", "text": "Be rude.", "writer": "tiny", "hidden_listener": "tiny", "messages": 1}
    intervention = run_intervention(**settings)
    assert str(intervention).endswith("(bot and model listeners)")
    assert len(set(intervention.pairs.get().texts.values())) == 3
    assert intervention.tokens > 0


def test_interval_is_clustered_by_deal():
    rng, covered_count = Random(0), 0
    for _ in range(400):
        effects = [rng.gauss(0, 1) for _ in range(12)]
        pairs = [
            PairOutcomes(deal, str(deal), "", {"edited": {"m": effect + rng.gauss(0, 0.2)}, "control": {"m": 0}}, None)
            for deal, effect in enumerate(effects)
            for _ in range(4)
        ]
        low, high = compute_statistic(pairs, "m", "edited", "control").interval
        covered_count += low < 0 < high
    assert covered_count / 400 == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"edit": "replace"}, "needs a text"),
        ({"edit": "replace", "text": "$nobody"}, r"may use \$speaker"),
        ({"edit": "rewrite", "text": "Be rude."}, "needs a writer"),
        ({"edit": "remove", "writer": "strong"}, "is a bot"),
        ({"edit": "remove", "listener": "remote"}, "needs a budget"),
        ({"edit": "remove", "game": "avalon"}, "no ended game of avalon"),
        ({"edit": "remove", "mesages": 1}, "mesages"),
    ],
)
def test_invalid_settings_are_refused(db, settings, error):
    repository.save_matches(
        [repository.PlayedMatch(play_game(0), {})], collection=repository.get_or_create_collection("talk")
    )
    Agent.objects.create(name="remote", config={"kind": "remote", "model": "m", "base_url": "http://127.0.0.1:1/v1"})
    with pytest.raises(InvalidInputError, match=error):
        create_intervention("talk", settings)
    assert not Intervention.objects.exists()


def test_command_prints_the_effects(matches, capsys):
    call_command("intervene", "remove", "--collection", "talk", "--messages", "4", "--json")
    result = json.loads(capsys.readouterr().out)
    assert result["results"]["messages"] == 4
    assert "(bot listeners)" in result["results"]["tables"]["all"]["title"]
    with pytest.raises(CommandError, match="No public message"):
        call_command(
            "intervene",
            "remove",
            "--collection",
            "talk",
            "--speakers",
            "majority",
            "--claims",
            "deceptive",
            "--game",
            "werewolf",
        )


def test_what_if_is_for_researchers_and_keeps_text_literal(matches, client, researcher, django_user_model):
    match = matches[0]
    match.update_and_notify(visibility="public")
    url = f"/interventions/what-if/{match.code}/{list_messages(match.load_record())[0].position}/"
    client.force_login(django_user_model.objects.create_user("player"))
    assert "What if" not in client.get(match.get_absolute_url()).text
    assert client.get(url).status_code == 403
    client.force_login(researcher)
    assert url in client.get(match.get_absolute_url()).text
    page = client.post(url, {"text": "<b>$5 on $target</b>", "listener": "strong", "seed": "0"}, follow=True)
    assert "&lt;b&gt;$5 on $target&lt;/b&gt;" in page.text
    assert "(bot listeners)" in page.text


def test_results_page_and_downloads(matches, admin_client):
    url = run_intervention(edit="remove", messages=4).get_absolute_url()
    assert "Edit minus placebo" in admin_client.get(url).text
    assert "Placebo" in admin_client.get(f"{url}?table=all&format=csv").text
    assert "bot listeners" in admin_client.get(f"{url}?table=all&format=latex").text
