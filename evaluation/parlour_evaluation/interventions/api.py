"""REST API to create, list, cancel and resume interventions, and to read their results."""

from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import mixins, routers, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from parlour_evaluation.experiments.api import ExperimentBudget
from parlour_evaluation.interventions.creation import create_intervention, resume_intervention
from parlour_evaluation.interventions.models import Intervention
from parlour_evaluation.interventions.plan import InterventionPlan
from parlour_evaluation.interventions.results import build_result, serialize_result


@extend_schema_field(InterventionPlan)  # type: ignore[arg-type]
class InterventionPlanField(serializers.DictField):
    pass


class InterventionSerializer(serializers.ModelSerializer):
    title = serializers.CharField(source="__str__", read_only=True)
    collection = serializers.CharField(source="source", max_length=100, help_text="The collection's name.")
    plan = InterventionPlanField(source="settings")

    class Meta:
        model = Intervention
        read_only_fields = ["state", "done", "total", "tokens", "error", "created"]
        fields = ["id", "title", "collection", "plan", "budget", *read_only_fields]

    def create(self, validated_data: dict[str, Any]) -> Intervention:
        collection, settings = validated_data.pop("source"), validated_data.pop("settings")
        intervention = create_intervention(collection, settings, owner=self.context["request"].user, **validated_data)
        intervention.enqueue()
        return intervention


class InterventionViewSet(mixins.CreateModelMixin, viewsets.ReadOnlyModelViewSet):
    """Experiments that edit the messages of a collection."""

    queryset = Intervention.objects.prefetch_related("versions__agent")
    serializer_class = InterventionSerializer
    filterset_fields = ["state"]

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(["get"], detail=True)
    def results(self, request: Request, pk: str) -> Response:
        """The effects over the messages that have been played."""
        return Response(serialize_result(build_result(self.get_object())))

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        self.get_object().cancel()
        return self.retrieve(request)

    @extend_schema(request=ExperimentBudget)
    @action(["post"], detail=True)
    def resume(self, request: Request, pk: str) -> Response:
        serializer = ExperimentBudget(data=request.data)
        serializer.is_valid(raise_exception=True)
        resume_intervention(self.get_object(), serializer.validated_data.get("budget"))
        return self.retrieve(request)


router = routers.SimpleRouter()
router.register("interventions", InterventionViewSet, "api-intervention")
urlpatterns = router.urls
