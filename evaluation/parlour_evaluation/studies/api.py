"""REST API for studies. No endpoint returns a score, or links a rater to a game, before the study is closed."""

from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins, routers, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from parlour.agents.models import Agent
from parlour.matches.models import Collection
from parlour_evaluation.studies.creation import PAPER_ARM_KEYS
from parlour_evaluation.studies.design_file import DesignSerializer, build_name_field, export_design
from parlour_evaluation.studies.forms import MAX_INVITATIONS
from parlour_evaluation.studies.lifecycle import STATE_TRANSITIONS
from parlour_evaluation.studies.models import PAPER_ARM_NAMES, Study
from parlour_evaluation.studies.pair_filters import count_dropped_games
from parlour_evaluation.studies.progress import summarize_plan, summarize_progress
from parlour_evaluation.studies.results import compute_results


class StudySerializer(DesignSerializer):
    """A study's design, recruiting settings and state. `base` and `rft`, or their `_games`, abbreviate two arms."""

    base, rft = build_name_field(Agent), build_name_field(Agent)
    base_games, rft_games = build_name_field(Collection), build_name_field(Collection)
    pace = serializers.DictField(
        read_only=True, help_text="In live play with models, the time limit of each step category, in seconds."
    )
    pairing = serializers.CharField(
        source="pairing.state", read_only=True, help_text="`done` once the study can be launched."
    )

    class Meta(DesignSerializer.Meta):
        read_only_fields = ["state", "demo", "link", "launched", "closed", "tables_at_once"]
        fields = [
            "id", *DesignSerializer.Meta.fields, *PAPER_ARM_KEYS, "link_open", "prolific_open", "completion_code",
            "screened_code", "pairing", "pace", *read_only_fields,
        ]  # fmt: skip

    def to_representation(self, instance: Study) -> dict[str, Any]:
        study = super().to_representation(instance)
        for name in PAPER_ARM_NAMES:
            arm: dict[str, str] = next((arm for arm in study["arms"] if arm["name"] == name), {})
            study |= {name: arm.get("agent"), f"{name}_games": arm.get("collection")}
        return study


class StudyMoveSerializer(serializers.Serializer):
    move = serializers.ChoiceField(list(STATE_TRANSITIONS))


class InvitationsSerializer(serializers.Serializer):
    names = serializers.ListField(child=serializers.CharField(max_length=100), max_length=MAX_INVITATIONS)


class ReinstatementSerializer(serializers.Serializer):
    rater = serializers.IntegerField()


class ExclusionSerializer(ReinstatementSerializer):
    reason = serializers.CharField(max_length=500)


class StudyViewSet(mixins.CreateModelMixin, viewsets.ReadOnlyModelViewSet):
    """Rating studies. Post a design: agents as arms, with opponents and a size, or collections as arms."""

    queryset = Study.objects.prefetch_related("opponents", "arms__agent_version__agent").select_related("pairing")
    serializer_class = StudySerializer
    filterset_fields = ["state", "game"]

    def perform_create(self, serializer: serializers.BaseSerializer) -> None:
        serializer.save(owner=self.request.user)

    def validate_body(self, serializer_class: type[serializers.Serializer]) -> dict[str, Any]:
        serializer = serializer_class(data=self.request.data)
        serializer.is_valid(raise_exception=True)
        return serializer.validated_data

    @extend_schema(request=StudyMoveSerializer)
    @action(detail=True, methods=["post"])
    def state(self, request: Request, pk: str) -> Response:
        """Launch, pause, resume or close. Closing is final."""
        study = self.get_object()
        STATE_TRANSITIONS[self.validate_body(StudyMoveSerializer)["move"]](study)
        return Response(StudySerializer(study).data)

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(detail=True)
    def design(self, request: Request, pk: str) -> Response:
        """Return the study's design file. Posting it creates another study with the same design."""
        return Response(export_design(self.get_object()))

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(detail=True)
    def progress(self, request: Request, pk: str) -> Response:
        """Return the plan, the counts of dropped games, and each rater's rating count, time and attention checks."""
        study = self.get_object()
        return Response(
            {"plan": summarize_plan(study), "dropped": count_dropped_games(study), **summarize_progress(study)}
        )

    @extend_schema(request=InvitationsSerializer, responses={201: OpenApiTypes.OBJECT})
    @action(detail=True, methods=["post"])
    def invite(self, request: Request, pk: str) -> Response:
        """Create a rater for each of `names`, and return their personal links."""
        study, names = self.get_object(), self.validate_body(InvitationsSerializer)["names"]
        with transaction.atomic():
            links = [request.build_absolute_uri(study.create_rater(label=name).get_absolute_url()) for name in names]
        return Response({"links": links}, 201)

    @extend_schema(request=ExclusionSerializer, responses={204: None})
    @action(detail=True, methods=["post"])
    def exclude(self, request: Request, pk: str) -> Response:
        """Exclude a rater, with a reason, before the study is closed."""
        body = self.validate_body(ExclusionSerializer)
        get_object_or_404(self.get_object().raters, pk=body["rater"]).exclude(body["reason"])
        return Response(status=204)

    @extend_schema(request=ReinstatementSerializer, responses={204: None})
    @action(detail=True, methods=["post"])
    def reinstate(self, request: Request, pk: str) -> Response:
        """Undo a rater's exclusion, before the study is closed."""
        study, body = self.get_object(), self.validate_body(ReinstatementSerializer)
        get_object_or_404(study.raters, pk=body["rater"]).reinstate()
        return Response(status=204)

    @extend_schema(parameters=[OpenApiParameter("without", str, many=True)], responses=OpenApiTypes.OBJECT)
    @action(detail=True)
    def results(self, request: Request, pk: str) -> Response:
        """Return a closed study's results, as `parlour study analyze` does. `without` omits an opponent."""
        study = self.get_object()
        if study.state != Study.State.CLOSED:
            raise PermissionDenied("Results stay hidden until the study is closed.")
        return Response(compute_results(study, request.query_params.getlist("without")))


router = routers.SimpleRouter()
router.register("studies", StudyViewSet, "api-study")
urlpatterns = router.urls
