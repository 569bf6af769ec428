"""Exclusion filters for a study's pairs, and summaries of excluded games and redacted transcript parts."""

from collections import Counter
from typing import Any

from django.db.models.fields.json import KT

from parlour.matches.models import Match
from parlour_evaluation.game_filters import EXCLUSION_DESCRIPTIONS
from parlour_evaluation.studies.models import Item, Study
from parlour_games.logs.replay import IMPORT_SEED
from parlour_games.transcripts.redaction import get_identifying_terms


def apply_pair_filters(study: Study) -> None:
    """Set `kept` on each pair, and the study's `shown_parts` and `hidden_words`.

    It runs again at launch, because a game can be published until then.
    """
    items = list(Item.objects.filter(pair__study=study).select_related("match"))
    # A public match with the same seed can be the identical game, and it names its players.
    public_matches = Match.objects.filter(ever_public=True, game=study.game)
    public_seeds = set(map(str, public_matches.values_list(KT("setup__seed"), flat=True)))
    item_counts = Counter(item.pair_id for item in items)
    for item in items:
        rechecked_faults = {
            "public": is_public(item.match, public_seeds),
            "unmatched": item_counts[item.pair_id] < len(study.arm_names),
        }
        item.faults = [fault for fault in EXCLUSION_DESCRIPTIONS if rechecked_faults.get(fault, fault in item.faults)]
    Item.objects.bulk_update(items, ["faults"], batch_size=500)
    dropped_pair_ids = {item.pair_id for item in items if item.faults}
    study.pairs.update(kept=True)
    study.pairs.filter(id__in=dropped_pair_ids).update(kept=False)
    kept_items = [item for item in items if item.pair_id not in dropped_pair_ids]
    arm_parts = [{part for item in kept_items if item.arm == arm for part in item.parts} for arm in study.arm_names]
    terms = {term for item in kept_items for term in get_identifying_terms(item.match.meta.get("agents", {}))}
    study.set_state(study.state, shown_parts=sorted(set.intersection(*arm_parts)), hidden_words=sorted(terms))


def is_public(match: Match, public_seeds: set[str]) -> bool:
    """Return whether a rater could have seen the players of `match`, or of its deal, on this site."""
    if (seed := str(match.setup["seed"])) == IMPORT_SEED:
        # Every imported log has this seed, and has `ever_public` set because its source is published.
        return match.visibility != Match.Visibility.STAFF
    return seed in public_seeds


def count_dropped_games(study: Study) -> list[dict[str, Any]]:
    """Return one row per exclusion reason in the items' `faults`, with its description and its game count per arm."""
    dropped_games = Item.objects.filter(pair__study=study, pair__kept=False).values_list("arm", "faults")
    counts = Counter((fault, arm) for arm, faults in dropped_games for fault in faults)
    rows = [
        {"reason": description, **{arm: counts[fault, arm] for arm in study.arm_names}}
        for fault, description in EXCLUSION_DESCRIPTIONS.items()
    ]
    return [row for row in rows if any(row[arm] for arm in study.arm_names)]


def describe_withheld_parts(study: Study) -> list[str]:
    """Describe the private transcript parts that are redacted for raters because some arm lacks them."""
    recorded_parts = {part for parts in study.get_kept_items().values_list("parts", flat=True) for part in parts}
    context_by_kind = {"probe": "when asked whom they suspect", "speak": "with messages", "vote": "with votes"}
    withheld = (part.rsplit(maxsplit=1) for part in recorded_parts - {*study.shown_parts})
    return sorted(
        {f"{part_name}s given {context_by_kind.get(kind, 'with other moves')}" for kind, part_name in withheld}
    )
