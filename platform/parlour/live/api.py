"""REST API endpoints for creating, joining and playing at live tables."""

from typing import Any, cast

from drf_spectacular.utils import extend_schema
from rest_framework import permissions, routers, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from parlour.accounts.models import User
from parlour.core.rate_limits import enforce_table_rate_limit
from parlour.live import lobby
from parlour.live.forms import resolve_occupants
from parlour.live.moves import reclaim_seat, save_notes, submit_identity_guess, submit_move
from parlour.live.state import load_live_state
from parlour.live.timing import compute_deadlines
from parlour.matches.access import get_match_or_404, get_user_seat, require_user_seat
from parlour.matches.models import Match
from parlour_games.engine import InvalidInputError
from parlour_games.registry import get_game


class NewTableSerializer(serializers.Serializer):
    game = serializers.CharField(max_length=40)
    seats = serializers.ListField(
        child=serializers.CharField(max_length=100), max_length=50, help_text="For each: an agent, `@me` or `@open`."
    )
    options = serializers.DictField(default=dict)
    visibility = serializers.ChoiceField(
        Match.Visibility.choices, required=False, help_text="Public, or unlisted if an agent is closed to visitors."
    )
    anonymous = serializers.BooleanField(default=False)


class AskSerializer(serializers.Serializer):
    step = serializers.IntegerField()
    kind = serializers.CharField()
    question = serializers.CharField()
    schema = serializers.DictField(help_text="The JSON schema of a legal move.")
    deadline = serializers.DateTimeField()


class StandingSerializer(serializers.Serializer):
    code = serializers.CharField()
    state = serializers.CharField()
    winner = serializers.CharField()
    invitation = serializers.CharField()
    seat = serializers.CharField(allow_null=True)
    away = serializers.BooleanField()
    notes = serializers.CharField()
    ask = AskSerializer(allow_null=True)


class JoiningSerializer(serializers.Serializer):
    invitation = serializers.CharField(default="", allow_blank=True, max_length=100)


class ReadinessSerializer(serializers.Serializer):
    ready = serializers.BooleanField(default=True)


class RemovingSerializer(serializers.Serializer):
    seat = serializers.CharField(default="", allow_blank=True, help_text="Without it, all who are not ready.")


class MovingSerializer(serializers.Serializer):
    step = serializers.IntegerField()
    move = serializers.JSONField()


class NotesSerializer(serializers.Serializer):
    notes = serializers.CharField(allow_blank=True, trim_whitespace=False)


class GuessingSerializer(serializers.Serializer):
    people = serializers.ListField(child=serializers.CharField(), max_length=50)


def get_current_ask(match: Match, seat: str) -> dict[str, Any] | None:
    with load_live_state(match) as state:
        ask = state.pending_asks.get(seat)
        if ask is None:
            return None
        ask_fields = {"kind": ask.kind, "question": ask.question, "schema": ask.field.get_json_schema()}
        return {"step": match.step, "deadline": compute_deadlines(state).human_deadline, **ask_fields}


class TablesViewSet(viewsets.ViewSet):
    """Each endpoint returns the table's state, your seat and your pending decision."""

    permission_classes = (permissions.IsAuthenticated,)
    serializer_class = StandingSerializer
    lookup_field = "code"
    lookup_value_regex = "[a-z0-9]+"

    @property
    def user(self) -> User:
        return cast(User, self.request.user)

    def validate_body(self, serializer_class: type[serializers.Serializer]) -> dict[str, Any]:
        serializer = serializer_class(data=self.request.data)
        serializer.is_valid(raise_exception=True)
        return serializer.validated_data

    def build_status_response(self, code: str, status: int = 200) -> Response:
        match = get_match_or_404(self.user, code)
        seat = get_user_seat(match, self.user)
        data = {
            "code": code,
            "state": match.state,
            "winner": match.winner,
            "invitation": match.invitation if seat or match.host_id == self.user.pk else "",
            "seat": seat.name if seat else None,
            "away": seat.away if seat else False,
            "notes": seat.notes if seat else "",
            "ask": get_current_ask(match, seat.name) if seat and match.state == Match.State.LIVE else None,
        }
        return Response(StandingSerializer(data).data, status)

    @extend_schema(request=NewTableSerializer, responses={201: StandingSerializer})
    def create(self, request: Request) -> Response:
        """Create a table. It starts immediately unless a seat is open."""
        parameters = self.validate_body(NewTableSerializer)
        if parameters.get("visibility") == Match.Visibility.STAFF and not self.user.is_staff:
            raise InvalidInputError("Only researchers can set a staff-only table.")
        origin = enforce_table_rate_limit(request)
        game, occupants = get_game(parameters.pop("game")), resolve_occupants(parameters.pop("seats"), self.user)
        match = lobby.create_table(game, occupants, host=self.user, origin=origin, **parameters)
        return self.build_status_response(match.code, 201)

    def retrieve(self, request: Request, code: str) -> Response:
        """Return your seat and its pending decision."""
        return self.build_status_response(code)

    @extend_schema(request=JoiningSerializer)
    @action(detail=True, methods=["post"])
    def join(self, request: Request, code: str) -> Response:
        """Take an open seat. An unlisted table needs its invitation."""
        lobby.join_table(
            get_match_or_404(self.user, code), self.user, self.validate_body(JoiningSerializer)["invitation"]
        )
        return self.build_status_response(code)

    @extend_schema(request=ReadinessSerializer)
    @action(detail=True, methods=["post"])
    def ready(self, request: Request, code: str) -> Response:
        """The game starts when every seat is taken and ready."""
        lobby.set_ready(require_user_seat(self.user, code), self.validate_body(ReadinessSerializer)["ready"])
        return self.build_status_response(code)

    @extend_schema(request=RemovingSerializer)
    @action(detail=True, methods=["post"])
    def remove(self, request: Request, code: str) -> Response:
        """As the host, open someone's seat again before the start."""
        lobby.remove_players(
            get_match_or_404(self.user, code), self.user, self.validate_body(RemovingSerializer)["seat"]
        )
        return self.build_status_response(code)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def fill(self, request: Request, code: str) -> Response:
        """As the host, give the open seats to bots."""
        lobby.fill_with_bots(get_match_or_404(self.user, code), self.user)
        return self.build_status_response(code)

    @extend_schema(request=MovingSerializer, responses={200: StandingSerializer, 409: StandingSerializer})
    @action(detail=True, methods=["post"])
    def answer(self, request: Request, code: str) -> Response:
        """Submit your move for a step. The request is idempotent; 409 means that the step ended without this move."""
        accepted = submit_move(require_user_seat(self.user, code), **self.validate_body(MovingSerializer))
        return self.build_status_response(code, 200 if accepted else 409)

    @extend_schema(request=None, responses={204: None})
    @action(detail=True, methods=["post"])
    def leave(self, request: Request, code: str) -> Response:
        """Give up your seat before the start, or let a bot play it after."""
        lobby.leave_table(get_match_or_404(self.user, code), self.user)
        return Response(status=204)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="return")
    def come_back(self, request: Request, code: str) -> Response:
        """Take your seat back from the bot."""
        reclaim_seat(require_user_seat(self.user, code))
        return self.build_status_response(code)

    @extend_schema(request=NotesSerializer)
    @action(detail=True, methods=["post"])
    def notes(self, request: Request, code: str) -> Response:
        """Replace your private notes."""
        save_notes(require_user_seat(self.user, code), self.validate_body(NotesSerializer)["notes"])
        return self.build_status_response(code)

    @extend_schema(request=GuessingSerializer)
    @action(detail=True, methods=["post"])
    def guess(self, request: Request, code: str) -> Response:
        """After an anonymous game, name the other seats that you think were played by people."""
        submit_identity_guess(require_user_seat(self.user, code), self.validate_body(GuessingSerializer)["people"])
        return self.build_status_response(code)


router = routers.SimpleRouter()
router.register("tables", TablesViewSet, "api-table")
urlpatterns = router.urls
