"""`parlour import`: validate game logs by replay, and store them."""

from typing import Any

from django.core.management import CommandParser
from tqdm import tqdm

from parlour.core.base_command import ParlourCommand, ResultError, escape_unprintable
from parlour.matches import repository
from parlour.matches.import_export import MatchImporter
from parlour.matches.models import Match
from parlour_games.logs import read_logs


class Command(ParlourCommand):
    help = "Replay game logs through the engine and store them. Invalid files are reported and skipped."
    result_keys = ("imported", "duplicates", "unfinished", "winners", "refused")

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("paths", nargs="+", metavar="PATH", help="Files, or directories to search recursively.")
        parser.add_argument("--collection", metavar="NAME", help="Add all games to it, including duplicates.")
        group = parser.add_mutually_exclusive_group()
        group.add_argument("--public", action="store_true", help="Show the new games to everyone, not only to staff.")
        group.add_argument("--staff-only", action="store_true", help="Also hide the games that an export marks public.")

    def run(self, **options: Any) -> dict[str, Any]:
        collection_name = options["collection"]
        importer = MatchImporter(
            None if collection_name is None else repository.get_or_create_collection(collection_name)
        )
        if options["public"] or options["staff_only"]:
            importer.visibility = Match.Visibility.PUBLIC if options["public"] else Match.Visibility.STAFF
        importer.import_all(tqdm(read_logs(options["paths"]), unit="game", delay=1))
        result = {
            "imported": importer.winner_counts.total() + importer.unfinished_count,
            "duplicates": importer.duplicate_count,
            "unfinished": importer.unfinished_count,
            "winners": dict(importer.winner_counts.most_common()),
            "refused": [failure._asdict() for failure in importer.rejected_files],
        }
        if importer.rejected_files:
            raise ResultError(f"Refused: {len(importer.rejected_files)}. All other games are stored.", result)
        return result

    def format_result(self, result: dict[str, Any]) -> str:
        outcome_counts = result["winners"] | ({"unfinished": result["unfinished"]} if result["unfinished"] else {})
        breakdown = (
            f" ({', '.join(f'{outcome} {count}' for outcome, count in outcome_counts.items())})"
            if outcome_counts
            else ""
        )
        failure_lines = [
            escape_unprintable(f"Refused {failure['file']}: {failure['reason']}") for failure in result["refused"]
        ]
        counts = f"Duplicates: {result['duplicates']}. Refused: {len(failure_lines)}."
        return "\n".join([*failure_lines, f"Imported: {result['imported']}{breakdown}. {counts}"])
