"""`parlour bench pages` covers every route and command, and its requests succeed. Nothing is timed."""

import pytest

from parlour.matches import repository
from parlour.matches.models import Seat
from parlour_bench import archive, cases, pages, site_fixture
from tests.tiny_model import write_tiny_model


def test_every_route_and_command_has_a_case(monkeypatch):
    assert cases.list_untimed_targets() == []
    monkeypatch.setattr(cases, "GET_CASES", [case for case in cases.GET_CASES if "lobby" not in case.path])
    monkeypatch.setattr(cases, "BACKUP_COMMANDS", [])
    assert cases.list_untimed_targets() == ["lobby/", "backup", "restore"]


@pytest.mark.django_db
def test_benchmark_requests_succeed_and_archive_copies_are_complete(tmp_path, monkeypatch):
    monkeypatch.setattr(site_fixture, "PAIR_COUNT", 2)
    monkeypatch.setattr(archive, "BATCH_SIZE", 10)
    site = site_fixture.SiteFixture(write_tiny_model(tmp_path))
    for case in cases.GET_CASES + cases.POST_CASES:
        pages.count_queries(pages.prepare_request(site, case))
    with pytest.raises(RuntimeError, match="refused"):
        pages.count_queries(pages.prepare_request(site, cases.RequestCase("admin", "/studies/{closed}/launch/", {})))

    original = site.originals[0]
    archive.add_batch([original], copies := repository.get_or_create_collection("copies"))
    assert [record.log for _, record in repository.iterate_records(copies.matches.all())] == [
        original.load_record().log
    ] * 10
    assert Seat.objects.filter(match__collections=copies).count() == 10 * original.size
    assert copies.matches.filter(duel__isnull=False, scorecard__isnull=False).count() == 10
