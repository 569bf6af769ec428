"""REST API to create, estimate, list, cancel and resume experiments."""

from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import mixins, routers, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from parlour_evaluation.experiments.creation import create_experiment, get_default_budget, prepare_plan
from parlour_evaluation.experiments.models import MAX_NAME_LENGTH, Experiment
from parlour_evaluation.experiments.plan import Plan
from parlour_evaluation.experiments.presets import PRESETS


@extend_schema_field(Plan)  # type: ignore[arg-type]
class PlanField(serializers.DictField):
    def to_representation(self, settings: Any) -> Any:
        """Return only the fields that the preset accepts, so that the output is valid input."""
        return {name: settings[name] for name in ("preset", *PRESETS[settings["preset"]].fields)}


class ExperimentSerializer(serializers.ModelSerializer):
    name = serializers.CharField(max_length=MAX_NAME_LENGTH, required=False)
    plan = PlanField(source="settings", help_text="A `preset`, its `agents`, and any other setting that it takes.")
    report = serializers.CharField(source="preset.report", read_only=True, help_text="The report that it is made for.")
    arms = serializers.DictField(read_only=True, help_text="For matched games, each arm's collection.")

    class Meta:
        model = Experiment
        read_only_fields = ["state", "done", "total", "tokens", "estimate", "error", "outage", "collection", "created"]
        fields = ["id", "name", "plan", "budget", "priority", "report", "arms", *read_only_fields]

    def create(self, validated_data: dict[str, Any]) -> Experiment:
        plan, cost = prepare_plan(validated_data.pop("settings"))
        experiment = create_experiment(plan, cost, owner=self.context["request"].user, **validated_data)
        experiment.enqueue()
        return experiment


class ExperimentBudget(serializers.Serializer):
    budget = serializers.IntegerField(required=False, allow_null=True, help_text="A new cap, or null for none.")


class Experiments(mixins.CreateModelMixin, viewsets.ReadOnlyModelViewSet):
    """Experiments. To get an experiment's results, request a report on its collection."""

    queryset = Experiment.objects.all()
    serializer_class = ExperimentSerializer
    filterset_fields = ["state", "name"]

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(["post"], detail=False)
    def estimate(self, request: Request) -> Response:
        """Estimate the games, model calls and tokens of an experiment without starting it."""
        serializer = self.get_serializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        plan, cost = prepare_plan(serializer.validated_data["settings"])
        budget = serializer.validated_data.get("budget") or get_default_budget(plan, cost)
        return Response(cost._asdict() | {"tokens": cost.tokens, "budget": budget})

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        """Cancel the experiment. Finished games are kept."""
        self.get_object().cancel()
        return self.retrieve(request)

    @extend_schema(request=ExperimentBudget)
    @action(["post"], detail=True)
    def resume(self, request: Request, pk: str) -> Response:
        """Resume a failed or cancelled experiment, playing only its missing games."""
        experiment, serializer = self.get_object(), ExperimentBudget(data=request.data)
        serializer.is_valid(raise_exception=True)
        experiment.resume_with_budget(serializer.validated_data.get("budget", experiment.budget))
        return self.retrieve(request)


router = routers.SimpleRouter()
router.register("experiments", Experiments, "api-experiment")
urlpatterns = router.urls
