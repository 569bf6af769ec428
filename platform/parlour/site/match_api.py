"""REST API endpoints for matches, collections and games."""

from typing import Any

from django.core.exceptions import PermissionDenied
from django.db.models import Count, QuerySet
from django.http import Http404
from drf_spectacular.utils import OpenApiParameter, extend_schema, inline_serializer
from rest_framework import permissions, routers, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from parlour.accounts.access import IsResearcher
from parlour.live.state import load_live_state
from parlour.matches import analysis
from parlour.matches.access import (
    build_listing_filter,
    can_inspect_calls,
    get_listed_matches,
    get_match_or_404,
    resolve_audience,
)
from parlour.matches.filters import MatchFilter
from parlour.matches.models import Collection, Match
from parlour_games import serial
from parlour_games.engine import Event
from parlour_games.registry import GAMES


class MatchSerializer(serializers.ModelSerializer):
    url = serializers.CharField(source="get_absolute_url")
    players = serializers.ListField(child=serializers.CharField())
    options = serializers.DictField(source="setup.options")

    class Meta:
        model = Match
        fields = [
            "code",
            "url",
            "game",
            "size",
            "state",
            "visibility",
            "winner",
            "players",
            "options",
            "demo",
            "created",
        ]


class MatchDetailSerializer(MatchSerializer):
    players = serializers.SerializerMethodField()  # type: ignore[assignment]
    seats = serializers.SerializerMethodField()
    credit = serializers.CharField(source="meta.credit", default="")

    class Meta(MatchSerializer.Meta):
        fields = [*MatchSerializer.Meta.fields, "seats", "credit"]

    def can_see_identities(self, match: Match) -> bool:
        return resolve_audience(match, self.context["request"].user).sees_identities

    def get_players(self, match: Match) -> list[str]:
        return match.players if self.can_see_identities(match) else []

    def get_seats(self, match: Match) -> list[dict[str, Any]]:
        """Roles are included once the match has ended."""
        sees_identities = self.can_see_identities(match)
        return [
            {
                "name": seat.name,
                "player": seat.label if sees_identities else "",
                "role": seat.role,
                "side": seat.side,
                "won": seat.won,
            }
            for seat in match.seats.all()
        ]


class EventsQuerySerializer(serializers.Serializer):
    view = serializers.CharField(required=False, help_text="`public`, `all` or a seat. By default your own, or public.")
    after = serializers.IntegerField(min_value=0, default=0, help_text="Skip this many of the view's events.")


class EventSerializer(serializers.Serializer):
    kind = serializers.CharField()
    text = serializers.CharField()
    data = serializers.DictField()  # type: ignore[assignment]


def get_visible_events(match: Match, viewer: str) -> list[Event]:
    if match.state == Match.State.WAITING:
        return []
    if match.state == Match.State.LIVE:
        with load_live_state(match) as state:
            return list(state.game.get_view(viewer).events)
    return match.load_record().get_view(viewer).events


class MatchesViewSet(viewsets.ReadOnlyModelViewSet):
    """Public matches, newest first; for researchers, all. An unlisted one opens by its code."""

    queryset = Match.objects.none()
    permission_classes = (permissions.AllowAny,)
    filterset_class = MatchFilter
    lookup_field = "code"
    lookup_value_regex = "[a-z0-9]+"

    def get_queryset(self) -> QuerySet[Match]:
        return get_listed_matches(self.request.user).defer("meta").order_by("-id")

    def get_object(self) -> Match:
        return get_match_or_404(self.request.user, self.kwargs["code"])

    def get_serializer_class(self) -> type[MatchSerializer]:
        return MatchSerializer if self.action == "list" else MatchDetailSerializer

    @extend_schema(
        parameters=[EventsQuerySerializer],
        responses=inline_serializer(
            "Events", {"cursor": serializers.IntegerField(), "events": EventSerializer(many=True)}
        ),
    )
    @action(detail=True)
    def events(self, request: Request, code: str) -> Response:
        """Return the events visible to one viewer. Pass `cursor` back as `after` to get only new events."""
        query = EventsQuerySerializer(data=request.query_params)
        query.is_valid(raise_exception=True)
        match = self.get_object()
        events = get_visible_events(
            match, resolve_audience(match, request.user, query.validated_data.get("view")).viewer
        )
        new_events = [
            {**serial.dump_event(event), "text": event.text()} for event in events[query.validated_data["after"] :]
        ]
        return Response({"cursor": len(events), "events": new_events})

    @extend_schema(responses=inline_serializer("Beliefs", {"rounds": serializers.ListField()}))
    @action(detail=True)
    def beliefs(self, request: Request, code: str) -> Response:
        """Who suspected whom in an ended match, round by round, beside the truth and the reference reader."""
        match = self.get_object()
        if match.is_active:
            raise PermissionDenied("Beliefs open once the game is over.")
        audience = resolve_audience(match, request.user)
        return Response({"rounds": analysis.build_belief_map(match.load_record(), audience.sees_identities)})

    @extend_schema(
        parameters=[OpenApiParameter("page", int)],
        responses=inline_serializer("Decisions", {"results": serializers.ListField()}),
    )
    @action(detail=True, permission_classes=[IsResearcher])
    def decisions(self, request: Request, code: str) -> Response:
        """Each decision's prompt, raw reply, parsed move, tokens and time. For researchers."""
        match = self.get_object()
        if not can_inspect_calls(match, request.user):
            raise PermissionDenied("Prompts and raw replies open once the game is over and its players are known.")
        answers = match.load_record().answers
        indexes: list[int] = self.paginate_queryset(range(len(answers))) or []
        for index, call in match.load_calls(indexes).items():
            answers[index].reply.call = call
        return self.get_paginated_response([serial.dump_answer(answers[index]) for index in indexes])


class CollectionSerializer(serializers.ModelSerializer):
    size = serializers.IntegerField()

    class Meta:
        model = Collection
        fields = ["id", "name", "size", "created"]


class CollectionsViewSet(viewsets.ReadOnlyModelViewSet):
    """Collections, with the number of their matches that you may list."""

    queryset = Collection.objects.none()
    serializer_class = CollectionSerializer
    permission_classes = (permissions.AllowAny,)
    filterset_fields = ["name"]

    def get_queryset(self) -> QuerySet[Collection]:
        visibility_filter = build_listing_filter(self.request.user, "matches__visibility") or None
        return (
            Collection.objects.annotate(size=Count("matches", filter=visibility_filter))
            .filter(size__gt=0)
            .order_by("-id")
        )


class GameSerializer(serializers.Serializer):
    name = serializers.CharField()
    title = serializers.CharField()
    how_to_play = serializers.ListField(child=serializers.CharField())
    sizes = serializers.ListField(child=serializers.IntegerField())
    default_size = serializers.IntegerField()
    sides = serializers.ListField(child=serializers.CharField())
    options = serializers.SerializerMethodField()

    def get_options(self, game: Any) -> list[dict[str, Any]]:
        return [{**vars(option), "choices": list(option.choices)} for option in game.options]


class GamesViewSet(viewsets.ViewSet):
    """The games, with their sizes and options."""

    permission_classes = (permissions.AllowAny,)
    serializer_class = GameSerializer
    lookup_field = "name"

    def list(self, request: Request) -> Response:
        return Response(GameSerializer(GAMES.values(), many=True).data)

    @extend_schema(parameters=[OpenApiParameter("name", str, OpenApiParameter.PATH)])
    def retrieve(self, request: Request, name: str) -> Response:
        if name not in GAMES:
            raise Http404
        return Response(GameSerializer(GAMES[name]).data)


router = routers.SimpleRouter()
router.register("matches", MatchesViewSet, "api-match")
router.register("collections", CollectionsViewSet, "api-collection")
router.register("games", GamesViewSet, "api-game")
urlpatterns = router.urls
