"""Search and filters for the match archive, shared by the page and the API."""

import django_filters as filters
from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.utils import timezone

from parlour.accounts.access import RequestUser
from parlour.accounts.models import User
from parlour.agents.models import Agent, format_agent_name
from parlour.core.name_lookup import find_by_name
from parlour.matches.access import build_listing_filter
from parlour.matches.models import Collection, Match, Seat
from parlour_games.bots import BOT_LEVELS
from parlour_games.registry import GAMES

WINNER_CHOICES = [*dict.fromkeys(side for game in GAMES.values() for side in game.sides), "draw"]
COLLECTION_MEMBERSHIPS = Match.collections.through.objects
MIN_CODE_PREFIX_LENGTH = 6


def build_unmasked_filter() -> Q:
    """Exclude masked and blind tables: a search must not reveal the players that `Match.players` withholds."""
    is_blind = Q(visibility=Match.Visibility.STAFF, has_people=True, source_key=None)
    return (Q(masked_until=None) | Q(masked_until__lte=timezone.now())) & ~is_blind


def build_player_filter(word: str) -> Q:
    """Select the matches that have `word` in a seat's label, a bot's title, or the current name of a seated user."""
    condition = Q(lineup__icontains=word)
    for level in BOT_LEVELS:
        if word.casefold() in format_agent_name(level) and word.casefold() not in level:
            condition |= Q(lineup__contains=f"\n{level}\n")
    # A seat keeps the label "guest" after its user signs up.
    users = User.objects.filter(is_guest=False, username__icontains=word)
    return condition | Q(id__in=Seat.objects.filter(user__in=users).values("match"))


def build_code_filter(word: str) -> Q:
    """Select by a whole code, or by a prefix as long as those that reports show."""
    return Q(code__startswith=word.lower()) if len(word) >= MIN_CODE_PREFIX_LENGTH else Q()


def get_suggested_collections(user: RequestUser) -> QuerySet[Collection]:
    """Return the latest collections that `user` can search. For speed, one match per collection decides visibility."""
    first_visibility = COLLECTION_MEMBERSHIPS.filter(collection=OuterRef("pk")).values("match__visibility")[:1]
    collections = Collection.objects.alias(visibility=Subquery(first_visibility)).filter(build_listing_filter(user))
    return collections.order_by("-id")[:200]


class MatchFilter(filters.FilterSet):
    q = filters.CharFilter(
        method="filter_by_search_text", label="Search", max_length=200, help_text="A player, collection or code."
    )
    game = filters.ChoiceFilter(choices=[(name, game.title) for name, game in GAMES.items()], empty_label="Any")
    agent = filters.CharFilter(method="filter_by_agent", label="Agent", max_length=200, help_text="Its exact name.")
    winner = filters.ChoiceFilter(choices=[(side, side) for side in WINNER_CHOICES], empty_label="Any")
    collection = filters.CharFilter(method="filter_by_collection", label="Collection", max_length=100)
    state = filters.ChoiceFilter(choices=Match.State.choices, empty_label="Any")

    def filter_by_search_text(self, matches: QuerySet[Match], name: str, text: str) -> QuerySet[Match]:
        for word in text.split()[:8]:
            condition = (build_unmasked_filter() & build_player_filter(word)) | build_code_filter(word)
            if games := [name for name, game in GAMES.items() if word.casefold() in game.title.casefold()]:
                condition |= Q(game__in=games)
            if collections := list(Collection.objects.filter(name__icontains=word).values_list("id", flat=True)):
                condition |= Q(id__in=COLLECTION_MEMBERSHIPS.filter(collection__in=collections).values("match"))
            matches = matches.filter(condition)
        return matches

    def filter_by_agent(self, matches: QuerySet[Match], name: str, agent: str) -> QuerySet[Match]:
        """Select every version of the agent of this name or, if there is no such agent, the seats of this label."""
        agent_name = next((level for level in BOT_LEVELS if format_agent_name(level) == agent.lower()), agent.lower())
        if stored_agent := Agent.objects.filter(name=agent_name).first():
            return matches.filter(
                build_unmasked_filter(), id__in=Seat.objects.filter(agent=stored_agent).values("match")
            )
        return matches.filter(build_unmasked_filter(), lineup__icontains=f"\n{agent}\n")

    def filter_by_collection(self, matches: QuerySet[Match], name: str, collection: str) -> QuerySet[Match]:
        collections = find_by_name(Collection.objects.all(), collection)
        return matches.filter(id__in=COLLECTION_MEMBERSHIPS.filter(collection__in=collections).values("match"))
