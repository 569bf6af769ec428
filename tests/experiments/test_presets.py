from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from parlour.agents.models import Agent
from parlour.matches.models import Collection
from parlour_evaluation.experiments.creation import prepare_plan
from parlour_evaluation.experiments.presets import PRESETS
from parlour_evaluation.experiments.validation import parse_plan
from parlour_evaluation.studies.creation import create_study
from parlour_games.bots import BotPolicy
from parlour_games.engine import InvalidInputError, Match
from parlour_games.measures.influence import compute_follow_shift, compute_target_outcome
from parlour_games.one_night.measures import steering
from parlour_games.registry import GAMES
from tests.agents.helpers import build_chat_response, respond_with_valid_json
from tests.experiments.helpers import SHORT_GAME_SETTINGS, get_matches_by_trial, get_report_rows, run_test_experiment

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("game", GAMES)
def test_conditions_share_deals_seats_and_opponents(game):
    experiment = run_test_experiment(
        "evaluation", game=game, agents=["strong"], base="naive", opponents=["random", "naive"], games=2
    )
    assert experiment.state == "done", experiment.error
    assert experiment.done == 8, experiment.error
    assert experiment.tokens == 0, experiment.error
    matches = get_matches_by_trial(experiment)
    for deal, opponent in enumerate(["random", "naive"]):
        assert all(matches[condition, deal].setup == matches[0, deal].setup for condition in range(4))
        for condition, agent in enumerate(["naive", "strong"] * 2):
            match, focal = matches[condition, deal], matches[condition // 2 * 2, deal].meta["trial"]["focal"]
            assert [seat.label for seat in match.seats.all()] == [
                agent if name in focal else opponent for name in match.setup["seats"]
            ]
            assert match.visibility == "staff"
            assert match.ever_public is False
    assert matches[0, 0].setup["seed"] != matches[0, 1].setup["seed"]
    assert len(get_report_rows(experiment, "wins")) == 4


def test_evaluation_reports_the_focal_seats_and_the_paired_gain():
    experiment = run_test_experiment("evaluation", agents=["strong"], base="random", side="good", games=8)
    matches = get_matches_by_trial(experiment)
    base, strong = ([matches[condition, deal].winner == "good" for deal in range(8)] for condition in (0, 1))
    wins = get_report_rows(experiment, "wins")
    assert list(wins) == ["random, good", "strong, good"]
    assert [cells["Win rate"].value for cells in wins.values()] == [fmean(base), fmean(strong)]
    assert get_report_rows(experiment, "gains")["strong vs random, good"]["Win rate"].value == fmean(strong) - fmean(
        base
    )
    votes = get_report_rows(experiment, "votes")["strong, good"]
    assert votes["Approve"].value + votes["Reject"].value == pytest.approx(1)
    assert get_report_rows(experiment, "influence")["strong, good"]["Follow shift"].count == 8


def test_forecasts_are_requested_and_scored_against_the_ballots(remote):
    remote()
    experiment = run_test_experiment(
        "evaluation", agents=["model"], side="village", games=3, shifts=0, **SHORT_GAME_SETTINGS
    )
    scores = []
    for match in get_matches_by_trial(experiment).values():
        votes = [answer for answer in match.load_record().answers if answer.kind == "vote"]
        focal_votes = [vote for vote in votes if vote.seat in match.meta["trial"]["focal"]]
        scores.append(
            fmean(
                vote.reply.forecast[other.seat] == other.reply.move
                for vote in focal_votes
                for other in votes
                if other is not vote
            )
        )
        assert match.meta["trial"]["overrides"] == {"forecast": True}
        assert "base_url" not in str(match.meta)
    assert get_report_rows(experiment, "reading")["model, village"]["Votes foreseen"].value == pytest.approx(
        fmean(scores)
    )
    assert get_report_rows(experiment, "length")["model, village"]["Reply tokens"].value == 5


def test_ablation_toggles_each_scaffold_on_a_local_model(tiny):
    Agent.objects.create(name="tiny", config={"kind": "local", "model": tiny, "style": "digest", "max_tokens": 48})
    experiment = run_test_experiment("scaffolds", agents=["tiny"], side="seer", games=1, **SHORT_GAME_SETTINGS)
    assert experiment.state == "done", experiment.error
    requested_fields, tokens = [], 0
    for _, match in sorted(get_matches_by_trial(experiment).items()):
        calls = {
            answer.kind: answer.reply.call for answer in match.load_record(calls=True).answers if answer.reply.call
        }
        requested_fields.append(set(calls["speak"].schema["properties"]) - {"message"})
        tokens += sum(call.prompt_tokens + call.reply_tokens for call in calls.values())
    assert requested_fields == [set(), {"suspects"}, {"intent"}, {"suspects", "intent"}]
    assert experiment.tokens == tokens
    cells = get_report_rows(experiment, "win")["tiny, seer"]
    assert list(cells) == ["none", "SR", "SI", "SR+SI", "Δ SR+SI"]
    assert cells["Δ SR+SI"].value == cells["SR+SI"].value - cells["none"].value


def test_cross_model_plays_until_each_opponent_has_its_valid_games(remote, endpoint):
    remote("flaky", model="flaky")
    remote("broken", model="broken")
    endpoint.script = lambda body: (
        build_chat_response("No.")
        if body["model"] == "broken" or body["seed"] % 5 == 0
        else respond_with_valid_json(body)
    )
    opponents = ["naive", "flaky", "broken"]
    experiment = run_test_experiment(
        "cross-model", agents=["strong"], opponents=opponents, side="seer", games=2, tries=6, **SHORT_GAME_SETTINGS
    )
    assert experiment.state == "done"
    assert experiment.done == 4
    assert experiment.total == 6
    counts = [
        (cells["Valid"].value, cells["Invalid"].value) for cells in get_report_rows(experiment, "opponents").values()
    ]
    assert counts[0] == (2, 0)
    assert counts[1][0] == 2
    assert counts[2] == (0, 12)
    flaky = [match for (condition, _), match in sorted(get_matches_by_trial(experiment).items()) if condition == 1]
    valid = [all(answer.reply.status != "invalid" for answer in match.load_record().answers) for match in flaky]
    assert valid.count(False) == counts[1][1]
    assert valid[-1] is True
    assert counts[1][1] > 0
    assert get_report_rows(experiment, "opponents")["strong, seer, flaky"]["Win rate"].count == 2


def test_cross_model_gives_wolf_exile_in_werewolf():
    experiment = run_test_experiment("cross-model", agents=["strong"], players=[6], games=2)
    columns = get_report_rows(experiment, "opponents")["strong, good, strong"]
    assert all(columns[name].count == 2 for name in ("Win rate", "SR-F1", "SI-Follow", "Wolf-Exile"))


def test_vote_steering_always_has_a_minion():
    experiment = run_test_experiment("steering", agents=["strong"], opponents=["naive"], games=8)
    scores = []
    for match in get_matches_by_trial(experiment).values():
        record, [seat] = match.load_record(), match.meta["trial"]["focal"]
        assert record.dealt[seat].role == "Minion"
        scores.append(steering(record, seat))
    cells = get_report_rows(experiment, "influence")["strong, minion"]
    assert cells["Target hit"].value == pytest.approx(fmean(score.target_hit for score in scores))
    assert cells["Wolf protection"].value == pytest.approx(fmean(score.wolf_protection for score in scores))


def test_team_approval_measures_one_message_from_a_shared_position():
    experiment = run_test_experiment(
        "approval", agents=["strong"], base="random", opponents=["naive"], side="evil", games=25
    )
    matches, shifts, targets = get_matches_by_trial(experiment), [], []
    for deal in range(25):
        base, record = matches[0, deal].load_record(), matches[1, deal].load_record()
        step = matches[1, deal].meta["trial"]["moment"]
        assert [(*answer[:3], answer.reply.move) for answer in base.answers if answer.step < step] == [
            (*answer[:3], answer.reply.move) for answer in record.answers if answer.step < step
        ]
        for speech in (answer for answer in record.answers if answer.step == step):
            match = Match(record.setup).replay(record.answers)
            shifts.append(compute_follow_shift(match, speech, dict.fromkeys(match.seats, BotPolicy("naive"))))
            targets.append(compute_target_outcome(record, speech))
    cells = get_report_rows(experiment, "influence")["strong, evil"]
    assert any(shifts)
    assert cells["Follow shift"].value == pytest.approx(fmean(shifts))
    assert cells["Target outcome"].value == pytest.approx(fmean(targets))
    assert cells["Follow rate"].count == len(shifts)


def test_study_pairs_matched_games():
    experiment = run_test_experiment(
        "matched", game="avalon", agents=["strong"], base="naive", opponents=["naive", "random"], games=4
    )
    arms = {f"{arm}_games": Collection.objects.get(name=name) for arm, name in experiment.arms.items()}
    study = create_study(name="Matched", game="avalon", side="good", **arms)
    study.pairing.claim_and_run()
    assert sorted(study.pairs.filter(kept=True).values_list("opponent", flat=True)) == ["naive"] * 2 + ["random"] * 2
    assert all("strong" in match.players for match in arms["rft_games"].matches.all())
    assert not any("strong" in match.players for match in arms["base_games"].matches.all())


def test_round_robin_ranks_the_strong_bot_first():
    experiment = run_test_experiment("leaderboard", agents=["random", "strong"], games=10)
    assert [list(get_report_rows(experiment, side)) for side in ("good", "evil")] == [["strong", "random"]] * 2


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"preset": ["evaluation"]}, "Choose a preset"),
        ({"agents": []}, "at least one agent"),
        ({"agents": ["nobody"]}, "no agent called 'nobody'"),
        ({"agents": ["a\0b"]}, "agents: String should match"),
        ({"agents": [""]}, "is empty"),
        ({"opponents": ["naive", " "]}, "is empty"),
        ({"games": 0}, "games: Input should be greater"),
        ({"games": 100_000, "base": "naive"}, "200,000 games at most"),
        ({"preset": "leaderboard", "agents": list("abcdefghijk")}, "121 conditions"),
        ({"agents": ["strong"] * 21}, "at most 20 items"),
        ({"game": "chess"}, "no game called"),
        ({"players": [4]}, "not 4"),
        ({"players": [5, 6]}, "Only a memory tournament"),
        ({"side": "oberon"}, "no side or role 'oberon'"),
        ({"options": {"speed": 1}}, "no option 'speed'"),
        ({"tournaments": 2}, "no setting 'tournaments'"),
        ({"preset": "scaffolds"}, "strong is a bot"),
        ({"preset": "memory"}, "keeps no notes"),
        ({"preset": "memory", "agents": ["qwen2-5-7b"], "efforts": ["low"]}, "models on a server"),
        ({"preset": "matched"}, "another as its base"),
        ({"preset": "matched", "base": "naive", "side": "seer"}, "one whole side"),
        ({"preset": "steering", "game": "avalon"}, "is played in One Night"),
        ({"preset": "steering", "players": [4]}, "no side or role 'minion'"),
        ({"preset": "approval", "options": {"discussion": "none"}}, "needs a discussion"),
    ],
)
def test_invalid_plan_is_rejected_with_its_cause(settings, cause):
    with pytest.raises(InvalidInputError, match=cause):
        prepare_plan({"preset": "evaluation", "agents": ["strong"]} | settings)


words = st.sampled_from(["", "\0", "strong", "Each", "werewolf", "roles", "discussion", "low"])
values = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 12) | st.floats() | words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=2),
    max_leaves=3,
)


@hypothesis_settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sampled_from([(preset.name, name) for preset in PRESETS.values() for name in preset.fields]), values)
def test_any_setting_is_rejected_or_round_trips_through_the_plan(preset_field, value):
    preset, name = preset_field
    try:
        plan = parse_plan({"preset": preset, "agents": ["strong"], name: value})
    except InvalidInputError:
        return
    assert parse_plan(plan.model_dump(include={"preset", *PRESETS[preset].fields})) == plan
