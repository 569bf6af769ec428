"""Results, archives and training exports of studies with other designs than the paper's."""

import csv
import io
import json
import zipfile

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError

from parlour_evaluation.studies.result_data import StudyData
from parlour_evaluation.studies.results import compute_results
from tests.site.helpers import collapse_whitespace
from tests.studies.raters import RaterClient, create_arms, create_open_study
from tests.studies.test_file_formats import HEADER, ROWS, write_csv
from tests.studies.test_participation import read_archive, seat_participant
from tests.studies.test_researcher_workflow import run_json_command

ARM_RANKS = {"base": 0, "sft": 1, "rft": 2}
QUESTIONS = [
    {"name": "trust", "title": "Trust & <b>flair</b>", "anchors": ["None", *[""] * 9, "Full"], "minimum": 0},
    {"name": "style", "type": "single_choice", "title": "Style", "options": ["Bold", "Shy"]},
    {"name": "why", "type": "text", "title": "Why?"},
]
QUESTIONNAIRE = [{"name": "played", "type": "multiple_choice", "title": "Games played", "options": ["Avalon", "Mafia"]}]


def create_rated_study(rater_count=3, marks=(), **fields):
    study = create_open_study(arms=create_arms(*ARM_RANKS), **fields)
    for _ in range(rater_count):
        RaterClient(study).pass_comprehension_check().submit_all_ratings(
            score=lambda item: 2 + ARM_RANKS[item.arm],
            choose=lambda left, right: "left" if ARM_RANKS[left.arm] > ARM_RANKS[right.arm] else "right",
            marks=list(marks),
        )
    study.close()
    return study


def analyze_archive(client, study, tmp_path):
    (path := tmp_path / "archive.zip").write_bytes(client.get(f"/studies/{study.pk}/files/archive.zip").content)
    return run_json_command("study", "analyze", path)


def test_three_arms_with_own_questions_and_marks(admin_client, tmp_path):
    study = create_rated_study(
        6,
        ["0:1:a lie"],
        questions=QUESTIONS,
        pre_questionnaire=QUESTIONNAIRE,
        mark_labels=["a lie"],
        ratings_per_game=2,
    )
    results = run_json_command("study", "analyze", str(study.pk))
    assert [(row["arm"], row["delta"]) for row in results["contrasts"]] == [("sft", 1), ("rft", 2)]
    assert results["marks"]["a lie"]["marks"] == 18
    assert results["marks"]["a lie"]["alpha"] == 1
    assert results["questions"]["game"]["style"]["options"]["Bold"]["sft"]["count"] == 6
    assert results["questions"]["pre"]["played"]["options"]["Avalon"]["all"]["rate"] == 1
    assert analyze_archive(admin_client, study, tmp_path).items() < results.items()

    page = collapse_whitespace(admin_client.get(f"/studies/{study.pk}/results/").text)
    assert "<b>flair" not in page
    assert "from 0 to 10" in page
    assert "over the two contrasts" in page
    files = read_archive(admin_client, study)
    assert r"Trust \& " in files["table.tex"]
    assert len(files["marks.csv"].splitlines()) == 19
    assert {row["question"] for row in csv.DictReader(io.StringIO(files["answers.csv"]))} == {"style", "played"}
    assert "Some text." not in str(files)
    assert "Some text." in read_archive(admin_client, study, "?comments=1")["comments.csv"]
    with pytest.raises(CommandError, match="fixed at launch"):
        run_json_command("study", "analyze", str(study.pk), "--reference=sft")


def test_side_by_side_study_reports_strengths_and_exports_the_choices(admin_client, tmp_path):
    study = create_rated_study(kind="compare", mark_labels=["a lie"], marks=["1:0:a lie"])
    results = compute_results(study)
    assert results["strengths"]["rft"]["score"] > results["strengths"]["sft"]["score"] > 0
    assert results["marks"]["a lie"]["marks"] == 9
    assert analyze_archive(admin_client, study, tmp_path).items() < results.items()
    assert "Bradley-Terry model" in admin_client.get(f"/studies/{study.pk}/results/").context["methods"]
    assert admin_client.get(f"/studies/{study.pk}/files/strengths.svg").status_code == 200
    assert admin_client.get(f"/studies/{study.pk}/files/means.svg").status_code == 404
    with zipfile.ZipFile(io.BytesIO(admin_client.get(f"/studies/{study.pk}/files/preferences.zip").content)) as archive:
        rows = {name: list(map(json.loads, archive.read(name).splitlines())) for name in archive.namelist()}
    assert {row["pair"] for row in rows["test.jsonl"]} == StudyData(study).held_out_pairs
    assert not {row["pair"] for row in rows["train.jsonl"]} & StudyData(study).held_out_pairs
    assert all(ARM_RANKS[row["chosen_arm"]] > ARM_RANKS[row["rejected_arm"]] for row in rows["train.jsonl"])


def test_live_study_with_three_arms_as_opponents(admin_client, tmp_path):
    study = create_open_study(arms=create_arms(*ARM_RANKS), kind="play", arm_role="opponents", side="evil")
    seat_participant(study)
    page = admin_client.post(f"/studies/{study.pk}/close/", follow=True)
    assert "in blocks of three" in page.context["methods"]
    assert len(page.context["analysis"]["contrasts"]) == 10
    study.refresh_from_db()
    assert analyze_archive(admin_client, study, tmp_path).items() < compute_results(study).items()
    with pytest.raises(CommandError, match="share no deal"):
        run_json_command("study", "preferences", str(study.pk), "--out", tmp_path)


def test_order_that_comes_only_from_a_lenient_rater_is_not_exported(db, tmp_path):
    study = create_open_study()
    for score in (1, 5):
        RaterClient(study).pass_comprehension_check().submit_all_ratings(lambda item, score=score: score)
    study.close()
    with pytest.raises(CommandError, match="nothing to export"):
        run_json_command("study", "preferences", str(study.pk), "--out", tmp_path)


def test_trl_trains_one_step_of_preferences_and_of_rewards_on_the_export(db, tiny, tmp_path):
    import torch
    from datasets import load_dataset
    from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer
    from trl import DPOConfig, DPOTrainer, RewardConfig, RewardTrainer

    study = create_rated_study(options={"discussion": "none"})
    counts = run_json_command("study", "preferences", str(study.pk), "--out", directory := tmp_path / "preferences")
    dataset = load_dataset(str(directory), cache_dir=str(tmp_path / "cache"))
    assert dataset.num_rows == {"train": counts["train"], "test": counts["test"]}
    assert not [
        word
        for word in ("agent-", "naive", "sft")
        if word in str(dataset["train"].select_columns(["prompt", "chosen", "rejected"])[:])
    ]

    settings = {"max_steps": 1, "per_device_train_batch_size": 1, "learning_rate": 1e-3, "max_length": None}
    settings |= {"use_cpu": True, "bf16": False, "report_to": "none", "save_strategy": "no", "output_dir": tmp_path}
    for trainer_class, config_class, model in (
        (DPOTrainer, DPOConfig, AutoModelForCausalLM.from_pretrained(tiny)),
        (RewardTrainer, RewardConfig, AutoModelForSequenceClassification.from_pretrained(tiny, num_labels=1)),
    ):
        weights = model.model.layers[0].mlp.up_proj.weight
        initial_weights, tokenizer = weights.detach().clone(), AutoTokenizer.from_pretrained(tiny)
        trainer = trainer_class(
            model, args=config_class(**settings), train_dataset=dataset["train"], processing_class=tokenizer
        )
        assert len(trainer.train_dataset) == counts["train"]
        assert trainer.train().global_step == 1
        assert not torch.equal(weights, initial_weights)


def post_upload(client, data, **fields):
    return client.post("/studies/analyze/", {"file": SimpleUploadedFile("ratings.csv", data), **fields})


def test_upload_previews_the_mapping_and_applies_a_correction(admin_client):
    data = write_csv([["<i>who</i>", *HEADER[1:]], *ROWS])
    page = post_upload(admin_client, data)
    assert page.context["errors"] == ["Row 1: the header lacks rater. The other headers are: '<i>who</i>'."]
    assert "<i>who" not in page.text
    fields = {"digest": page.context["digest"], "column-rater": "#1", "scales": "overall"}
    assert post_upload(admin_client, data, **fields).context["analysis"]["raters"] == 3
    other_file = write_csv([HEADER, *ROWS])
    assert len(post_upload(admin_client, other_file, **fields).context["analysis"]["scales"]) == 5


def test_upload_is_only_for_researchers(client, db):
    assert post_upload(client, write_csv([HEADER, *ROWS])).status_code == 302
