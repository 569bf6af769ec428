"""Raters can rate people's imported games, and never see the source's labels."""

import pytest

from parlour.matches.models import Collection
from tests.logs.writers import SHARED_DATA_DIRECTORY, needs_real_logs, run_command
from tests.studies.raters import RaterClient, create_open_study


@needs_real_logs
@pytest.mark.parametrize(("source", "game"), [("avalon-nlu", "avalon"), ("fanlang-werewolf", "werewolf")])
def test_rater_sees_the_talk_without_its_labels(db, source, game):
    paths = sorted((SHARED_DATA_DIRECTORY / source).glob("*.json"))
    for name, arm_paths in (("first", paths[:2]), ("second", paths[2:4])):
        run_command("import", *arm_paths, "--collection", name)
    first, second = Collection.objects.filter(name__in=("first", "second"))
    study = create_open_study(game=game, base_games=first, rft_games=second, games_per_rater=2)
    rater = RaterClient(study).pass_comprehension_check()
    html = rater.get_page()
    assert 'id="scores"' in html
    assert "player-1" in html
    assert "label:" not in html
    rater.submit_all_ratings()
    assert 'id="scores"' not in rater.get_page()
