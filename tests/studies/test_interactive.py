import json
import re
from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.core.management import CommandError
from django.test import Client
from django.urls import reverse
from scipy import stats

from parlour.accounts.models import User
from parlour.agents.models import Agent
from parlour.live import runner, tasks
from parlour.live.timing import compute_deadlines, get_pace_category
from parlour.matches.models import Answer, Match
from parlour_evaluation.stats.participants import MoveCounts, Participant, analyze_participants, compare_win_rates
from parlour_evaluation.studies import pace, pace_calibration
from parlour_evaluation.studies.creation import create_study
from parlour_evaluation.studies.interactive import compute_follow_rate
from parlour_evaluation.studies.lifecycle import launch_study
from parlour_evaluation.studies.models import Arm, Pairing, Sitting, Study
from parlour_evaluation.studies.progress import summarize_progress
from parlour_games import batch, engine
from parlour_games.avalon import AVALON
from parlour_games.bots import BotPolicy
from parlour_games.engine import InvalidInputError, Said, Status, Text
from parlour_games.registry import GAMES
from tests.agents.helpers import build_chat_response, get_first_valid_value, respond_with_valid_json
from tests.site.helpers import advance_time, collapse_whitespace, get_pending_asks, play_until, reload_match
from tests.studies.raters import RaterClient, create_draft_study, create_open_study
from tests.studies.test_researcher_workflow import run_json_command


def seat_participant(study):
    person = RaterClient(study).pass_comprehension_check()
    person.post_step("rating")
    person.post_step("rating")  # A duplicate submission must not create a second match.
    return person


def test_participants_play_with_a_blinded_arm_and_rate_it(admin_client, tmp_path):
    study = create_open_study(kind="play", options={"discussion": "per_mission"})
    participants = [seat_participant(study) for _ in range(4)]
    assert "No places" in Client().get(f"/join/{study.link}/").text
    assert sorted(Sitting.objects.values_list("arm", flat=True)) == ["base", "base", "rft", "rft"]
    for number, person in enumerate(participants):
        sitting = person.rater.sitting
        assert f"You are {sitting.seat}:" in Client().get(person.url, follow=True).text
        match = play_until(sitting.match)
        team = match.seats.filter(side="good")
        assert {other.agent for other in team.exclude(name=sitting.seat)} == {study.get_arm_version(sitting.arm).agent}
        assert team.filter(name=sitting.seat).exists()
        assert person.url in person.client.get(match.get_absolute_url()).text
        if number:
            person.submit_rating(4 if sitting.arm == "rft" else 2)
            assert "You have finished" in person.client.get(person.url, follow=True).text
    page = admin_client.post(f"/studies/{study.pk}/close/", follow=True)
    results = page.context["analysis"]
    assert results["ratings"] == 3
    assert results["scales"]["overall"]["delta"] == 2
    assert results["won"]["rft"]["n"] == 2
    assert results["followed"]["base"]["n"] == 2
    assert "intents followed" in page.text
    (path := tmp_path / "a.zip").write_bytes(admin_client.get(f"/studies/{study.pk}/files/archive.zip").content)
    assert (
        run_json_command("study", "analyze", path) | {"arms": study.labels, "withdrawals": {"base": 0, "rft": 0}}
        == results
    )


def test_withdrawal_deletes_the_match_and_the_guest_user(db):
    person = seat_participant(create_open_study(kind="play"))
    table = person.client.get(person.url, follow=True).text
    assert f'href="{person.url}withdraw/"' in table.partition("</header>")[0]
    assert "Sign up" not in table
    match_url = person.rater.sitting.match.get_absolute_url()
    assert person.client.post(reverse("leave", args=[person.rater.sitting.match.code])).url == match_url
    assert "Your game goes on" in person.client.get(person.url + "withdraw/").text
    assert "You have withdrawn" in person.client.post(person.url + "withdraw/").text
    assert not any(model.objects.exists() for model in (Match, Answer, Sitting, User))


def test_withdrawals_by_arm_are_hidden_until_the_study_closes(admin_client):
    study = create_open_study(kind="play", size=5)
    unseated, raters = (
        RaterClient(study).pass_comprehension_check().rater,
        [seat_participant(study).rater for _ in range(4)],
    )
    withdrawing_raters = [rater for rater in raters if rater.sitting.arm == "rft"]
    for rater in [*withdrawing_raters, withdrawing_raters[0], unseated]:
        rater.withdraw()
    for path in ("", "progress/", "results/"):
        assert not re.search(
            r'(base|rft)_withdrawals|"rft":2', admin_client.get(f"/api/v1/studies/{study.pk}/{path}").text
        )
    page = admin_client.post(f"/studies/{study.pk}/close/", follow=True)
    assert page.context["analysis"]["withdrawals"] == {"base": 0, "rft": 2}
    assert "they are left out of the analysis. If more give up" in collapse_whitespace(page.text)
    for expected_text in ("a further 0 withdrew from naive and 2 from strong", "besides 3 who withdrew"):
        assert expected_text in page.context["methods"]

    study.arms.update(withdrawals=None)
    study.raters.first().withdraw()
    page = admin_client.get(f"/studies/{study.pk}/results/")
    assert page.context["analysis"]["withdrawals"] is None
    assert "not counted for each" in page.context["methods"]


@pytest.fixture
def model(db, endpoint):
    return Agent.objects.create(name="model", config=endpoint.build_spec().model_dump())


def launch_paced_study(**fields):
    study = create_draft_study(kind="play", options={"discussion": "per_mission"}, **fields)
    Study.objects.update(message_seconds=40, move_seconds=25, secret_seconds=35)
    launch_study(study)
    return study


def test_pace_calibration_fits_the_slower_arm(model, endpoint, monkeypatch, admin_client):
    clock = [0]

    def respond_slowly(body):
        reply = respond_with_valid_json(body)
        clock[0] += 30 * ("Hello." in str(reply))
        return reply

    endpoint.script = respond_slowly
    monkeypatch.setattr(pace_calibration, "monotonic", lambda: clock[0])
    get_agent = Agent.objects.get_by_name
    fields = {"base": get_agent("naive"), "rft": model, "opponents": [get_agent("naive")], "kind": "play", "size": 4}
    study = create_study("avalon", name="Slow", options={"discussion": "per_mission"}, **fields)
    assert "not been timed" in admin_client.post(f"/studies/{study.pk}/launch/", follow=True).text
    study.pairing.claim_and_run()
    study.refresh_from_db()
    assert study.pace == {"message": 47, "move": 2, "secret": 2}
    assert study.tables_at_once == 8
    assert not Match.objects.exists()


@pytest.mark.parametrize("model_field", ["rft", "opponents"])
def test_step_deadlines_do_not_depend_on_the_agent(model, model_field):
    study = launch_paced_study(**{model_field: model if model_field == "rft" else [model]})
    bot, seen_categories = Agent.objects.get_by_name("naive"), set()

    def check_deadlines(state):
        agents = [seat for seat in state.seats.values() if seat.agent]
        deadlines = set()
        for agent, model_seconds in ((bot, None), (model, None), (model, 200)):
            state.match.model_seconds = model_seconds
            for agent_seat in agents:
                agent_seat.agent, agent_seat.agent_version = agent, agent.pin_version()
            deadlines.add(compute_deadlines(state))
        [(earliest, latest, _)] = deadlines
        if any(agent_seat.name in state.asks for agent_seat in agents):
            seen_categories.add(kind := get_pace_category(state.game.step))
            assert earliest == latest == state.match.opened_at + timedelta(seconds=state.match.meta["pace"][kind])
        return len(seen_categories) == 3

    assert play_until(seat_participant(study).rater.sitting.match, check_deadlines).is_active


def test_migration_adds_an_inactive_calibration_job_to_a_draft(model, admin_client, monkeypatch):
    study, _ = create_draft_study(kind="play", rft=model), create_draft_study(kind="play")
    study.pairing.delete()
    for arm in study.arm_names:  # The fields of the migration's time.
        monkeypatch.setattr(Study, arm, property(lambda row, arm=arm: row.get_arm_version(arm).agent), raising=False)
    import_module("parlour_evaluation.studies.migrations.0003_rehearse_drafts").add_rehearsals(apps, None)
    assert [(job.study, job.active) for job in Pairing.objects.all()] == [(study, False)]
    page = admin_client.post(f"/studies/{study.pk}/launch/", follow=True).text
    assert "not been timed" in page
    assert re.search(r">\s*Start\s*<", page)
    admin_client.post(f"/studies/{study.pk}/retry/")
    assert Pairing.objects.get().active


def play_until_model_speaks(study, model):
    """Return the base and rft matches, with the rft match waiting for the first message from `model`."""
    games = {sitting.arm: sitting.match for sitting in [seat_participant(study).rater.sitting for _ in range(2)]}
    teammates = games["rft"].seats.filter(agent=model)
    names = list(teammates.values_list("name", flat=True))
    teammates.update(agent=study.get_arm_version("base").agent, agent_version=study.get_arm_version("base"))
    rft_match = play_until(
        games["rft"],
        lambda state: any(name in names and isinstance(ask.field, Text) for name, ask in state.asks.items()),
    )
    rft_match.seats.filter(name__in=names).update(agent=model, agent_version=study.get_arm_version("rft"))
    return games["base"], rft_match


@pytest.fixture
def generate_replies(monkeypatch):
    monkeypatch.setattr(tasks.connection, "close", lambda: None)  # The connection holds the test's transaction.
    return tasks.generate_model_replies


@pytest.fixture
def frozen_clock(monkeypatch):
    now = runner.timezone.now()
    monkeypatch.setattr(runner.timezone, "now", lambda: now)


def test_late_model_extends_the_pace_of_both_arms_and_keeps_its_turn(
    frozen_clock, model, generate_replies, admin_client
):
    study = launch_paced_study(rft=model)
    other, match = play_until_model_speaks(study, model)
    [speaker] = get_pending_asks(match)
    advance_time(match, 40)
    expected_pace = {"message": 60, "move": 25, "secret": 35}
    tables = (reload_match(other), reload_match(match), seat_participant(study).rater.sitting.match)
    assert [table.meta["pace"] for table in tables] == [expected_pace] * 3
    assert "now takes 60 s" in admin_client.get(study.get_absolute_url()).text
    generate_replies(match.pk, match.step, model.pin_version().pk)
    advance_time(match, 19)
    assert reload_match(match).step == match.step
    advance_time(match, 1)
    reply = match.answers.get(step=match.step, seat=speaker).reply
    assert reload_match(match).step == match.step + 1
    assert reply["move"] == "Hello."
    assert reply.get("status", "ok") == "ok"

    study.pause()
    study.resume()
    assert seat_participant(study).rater.sitting.match.meta["pace"] == study.pace
    page = admin_client.post(f"/studies/{study.pk}/close/", follow=True)
    assert "the highest were 60, 25 and 35 s" in page.context["methods"]
    assert page.context["analysis"]["without_stand_ins"] is None


def test_pace_extension_is_capped_at_three_times_the_plan(frozen_clock, model):
    _, match = play_until_model_speaks(launch_paced_study(rft=model), model)
    for seconds, expected_seconds in ((40, 60), (20, 90), (30, 120), (29, 120)):
        advance_time(match, seconds)
        assert reload_match(match).step == match.step
        assert reload_match(match).meta["pace"]["message"] == expected_seconds
    advance_time(match, 1)
    reply = match.answers.get(step=match.step).reply
    assert reply["move"] == ""
    assert reply["status"] == "stand_in"
    assert Study.objects.get().widened == {"message": 120}


def test_downtime_does_not_extend_the_pace(frozen_clock, model):
    study = launch_paced_study(rft=model)
    other, match = play_until_model_speaks(study, model)
    advance_time(match, 600)
    assert reload_match(match).step > match.step
    assert [reload_match(other).meta["pace"], reload_match(match).meta["pace"], Study.objects.get().current_pace] == [
        study.pace
    ] * 3


@pytest.mark.parametrize(
    ("message", "expected"),
    [("As Qwen2.5, or SCRIPTED, I agree.", "As (name removed), or (name removed), I agree."), (None, "")],
)
def test_live_message_is_redacted_and_is_empty_for_an_invalid_reply(
    model, endpoint, generate_replies, message, expected
):
    _, match = play_until_model_speaks(launch_paced_study(rft=model), model)

    def respond(body):
        valid_reply = json.dumps(get_first_valid_value(body["response_format"]["json_schema"]["schema"]))
        return build_chat_response(valid_reply.replace("Hello.", message) if message else "{'broken")

    endpoint.script = respond
    generate_replies(match.pk, match.step, model.pin_version().pk)
    assert match.answers.get(step=match.step).reply["move"] == expected


def test_guide_page_preloads_local_models_unless_a_match_is_running(db, monkeypatch):
    study, enqueued_tasks = create_open_study(kind="play"), []
    local = Agent.objects.create(name="local", config={"kind": "local", "model": "some/model"})
    Arm.objects.filter(name="rft").update(agent_version=local.pin_version())
    monkeypatch.setattr(pace, "enqueue_task", lambda *args, queue: enqueued_tasks.append((*args, queue)))
    RaterClient(study).get_page()
    seat_participant(study)
    RaterClient(study).get_page()
    assert enqueued_tasks == [(tasks.preload_model.name, local.pin_version().pk, "models")]


def test_stand_ins_for_a_late_model_are_counted_in_its_arm(model, admin_client, tmp_path):
    """No worker runs in this test, so the model misses every deadline."""
    study = launch_paced_study(rft=model)
    games = {
        sitting.arm: play_until(sitting.match) for sitting in [seat_participant(study).rater.sitting for _ in range(2)]
    }
    stand_in_count = sum(answer.reply.status is Status.STAND_IN for answer in games["rft"].load_record().answers)
    assert stand_in_count > 5
    assert summarize_progress(study)["recent_stand_ins"] == stand_in_count
    teammates = set(games["rft"].seats.filter(agent=model).values_list("name", flat=True))
    assert {said.words for _, said in games["rft"].load_record().events(Said) if said.seat in teammates} == {""}
    page = admin_client.post(f"/studies/{study.pk}/close/", follow=True)
    assert page.context["analysis"]["without_stand_ins"]["participants"] == {"base": 1, "rft": 0}
    assert "Without the games that had a stand-in" in page.text
    base, rft = page.context["analysis"]["substitutes"].values()
    assert base["teammate_stand_ins"] == 0
    assert base["games_with_stand_ins"] == 0
    assert base["teammate_moves"] > 5
    assert rft["teammate_stand_ins"] == stand_in_count
    assert rft["teammate_moves"] == stand_in_count
    assert rft["games_with_stand_ins"] == 1
    assert rft["opponent_stand_ins"] == 0
    assert f"{stand_in_count} of {stand_in_count}" in page.text
    for expected_text in (
        "in 5-player Avalon",
        "40 s for a message",
        f"from model, a bot made {stand_in_count} for",
        "leaves 1",
    ):
        assert expected_text in page.context["methods"]
    (path := tmp_path / "a.zip").write_bytes(admin_client.get(f"/studies/{study.pk}/files/archive.zip").content)
    assert run_json_command("study", "analyze", path)["substitutes"] == {"base": base, "rft": rft}
    study.pairing.delete()
    assert "s for a message" not in admin_client.get(f"/studies/{study.pk}/results/").context["methods"]
    with pytest.raises(CommandError, match="paired games"):
        run_json_command("study", "analyze", path, "--without=naive")


def test_participant_waits_when_the_concurrent_table_limit_is_reached(model):
    study = launch_paced_study(rft=model)
    Study.objects.update(tables_at_once=1)
    first, second = seat_participant(study), seat_participant(study)
    assert "Waiting for a table" in second.get_page()
    assert Sitting.objects.count() == 1
    first.rater.withdraw()
    assert "Take my seat" in second.get_page()


def test_live_study_rejects_a_side_without_teammates(db):
    with pytest.raises(InvalidInputError, match="no teammate"):
        create_draft_study(kind="play", game="deception", side=GAMES["deception"].hidden, players=4)


@pytest.mark.parametrize(
    ("ballot", "status", "expected_rate"), [("reject", "ok", 1), ("approve", "ok", 0), ("reject", "stand_in", None)]
)
def test_follow_rate_counts_only_the_participants_own_ballots(ballot, status, expected_rate):
    match = batch.play(engine.Match(AVALON.setup(5, 1)), BotPolicy())
    participant_seat = next(name for name, side in match.sides.items() if side == "good")
    for answer in match.answers:
        answer.reply.intent = answer.reply.intent and ("reject" if match.sides[answer.seat] == "good" else "approve")
        if answer.seat == participant_seat:
            answer.reply.status = Status(status)
    for _, vote in match.events(engine.Voted):
        vote.ballots = tuple((voter, ballot) for voter, _ in vote.ballots)
    assert compute_follow_rate(match, participant_seat, "good") == expected_rate


def test_participant_scores_are_compared_with_welchs_test():
    samples = {"base": [1, 2, 2, 3], "rft": [3, 5, 4]}
    participants = [
        Participant("r", arm, (score,) * 5, None, None) for arm, scores in samples.items() for score in scores
    ]
    overall = analyze_participants(participants)["scales"]["overall"]
    assert overall["delta"] == 2
    assert overall["p"] == stats.ttest_ind(samples["rft"], samples["base"], equal_var=False).pvalue


def test_results_include_an_analysis_without_stand_in_games():
    """An invalid reply is attributed to the model, so its game is not excluded."""
    invalid_reply_counts, teammate_stand_in_counts, opponent_stand_in_counts = (
        MoveCounts(9, 0, 1, 9, 0, 1),
        MoveCounts(9, 1, 0, 9, 0, 0),
        MoveCounts(9, 0, 0, 9, 1, 0),
    )
    samples = [
        ("base", 1, None),
        ("base", 2, invalid_reply_counts),
        ("base", 5, opponent_stand_in_counts),
        ("rft", 3, None),
        ("rft", 1, teammate_stand_in_counts),
    ]
    results = analyze_participants(
        [Participant("r", arm, (score,) * 5, None, None, "", move_counts) for arm, score, move_counts in samples]
    )
    assert results["scales"]["overall"]["delta"] == pytest.approx(-2 / 3)
    assert results["without_stand_ins"]["scales"]["overall"]["delta"] == 1.5


def test_follow_rate_difference_interval_is_clipped_to_one():
    samples = [("base", 0), ("base", 0.1), ("rft", 0), ("rft", 0.5)]
    results = analyze_participants([Participant("r", arm, None, None, share) for arm, share in samples])
    assert results["followed"]["ci"] == [-1, 1]


def test_win_rate_interval_matches_newcombes_published_value():
    results = compare_win_rates([True] * 48 + [False] * 32, [True] * 56 + [False] * 14)
    assert results["ci"] == pytest.approx([0.0524, 0.3339], abs=1e-4)
