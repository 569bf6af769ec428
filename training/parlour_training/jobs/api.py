"""REST API for recipes, training jobs and checkpoints."""

from typing import Any

from django.http import FileResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import exceptions, mixins, permissions, routers, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from parlour.accounts.access import IsAdmin, IsResearcher
from parlour_games.agents import ConfigurationError
from parlour_training.jobs.downloads import build_zip_response
from parlour_training.jobs.models import MAX_SEEDS, Checkpoint, Step, TrainingJob
from parlour_training.jobs.sweeps import create_jobs
from parlour_training.recipe import MAX_RECIPE_LENGTH, find_recipe, list_builtin_recipes


def get_builtin_recipe_text(name: str) -> str:
    """Return a built-in recipe's text, or raise `NotFound`. File paths are accepted only on the command line."""
    if name not in list_builtin_recipes():
        raise exceptions.NotFound(
            f"There is no such recipe. Give its text, or choose from: {', '.join(list_builtin_recipes())}."
        )
    return find_recipe(name)[1]


class RecipeSerializer(serializers.Serializer):
    name = serializers.CharField()
    text = serializers.CharField()


class RecipeViewSet(viewsets.ViewSet):
    """The built-in recipes, as TOML."""

    serializer_class = RecipeSerializer
    lookup_field = "name"

    def list(self, request: Request) -> Response:
        return Response([{"name": name, "text": get_builtin_recipe_text(name)} for name in list_builtin_recipes()])

    @extend_schema(parameters=[OpenApiParameter("name", str, OpenApiParameter.PATH)])
    def retrieve(self, request: Request, name: str) -> Response:
        return Response({"name": name, "text": get_builtin_recipe_text(name)})


class NewTrainingSerializer(serializers.Serializer):
    name = serializers.SlugField(max_length=60, help_text="Without `text`, the name of a shipped recipe.")
    text = serializers.CharField(max_length=MAX_RECIPE_LENGTH, required=False, help_text="A recipe in TOML.")
    changes = serializers.DictField(default=dict, help_text='Values to replace, such as {"grpo.steps": 10}.')
    seeds = serializers.ListField(child=serializers.IntegerField(), default=[0], max_length=MAX_SEEDS)
    priority = serializers.IntegerField(default=0, min_value=-100, max_value=100)


class TrainingJobSerializer(serializers.ModelSerializer):
    recipe = serializers.DictField(source="recipe.dump_public_settings")
    checkpoint = serializers.IntegerField(source="checkpoint.pk", allow_null=True)

    class Meta:
        model = TrainingJob
        fields = [
            "id",
            "name",
            "seed",
            "sweep",
            "state",
            "priority",
            "done",
            "total",
            "error",
            "attempt",
            "created",
            "recipe",
            "checkpoint",
        ]


class TrainingStepSerializer(serializers.ModelSerializer):
    example = serializers.CharField(source="example.code", allow_null=True, help_text="A sample rollout's match.")

    class Meta:
        model = Step
        fields = ["number", "metrics", "example"]


class TrainingJobViewSet(mixins.DestroyModelMixin, viewsets.ReadOnlyModelViewSet):
    """Training jobs. Researchers read them; admins queue, cancel, resume and delete."""

    queryset = TrainingJob.objects.select_related("checkpoint")
    serializer_class = TrainingJobSerializer
    filterset_fields = ["name", "seed", "state", "sweep"]

    def get_permissions(self) -> list[Any]:
        return [IsResearcher() if self.request.method in permissions.SAFE_METHODS else IsAdmin()]

    @extend_schema(request=NewTrainingSerializer, responses={201: TrainingJobSerializer(many=True)})
    def create(self, request: Request) -> Response:
        """Queue one job for each seed, and for each combination of the lists in `changes`."""
        serializer = NewTrainingSerializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        data = serializer.validated_data
        text = data.pop("text", "") or get_builtin_recipe_text(data["name"])
        jobs = create_jobs(text=text, owner=request.user, **data)
        for job in jobs:
            job.enqueue()
        return Response(TrainingJobSerializer(jobs, many=True).data, status=201)

    def perform_destroy(self, job: TrainingJob) -> None:
        job.delete_with_files()

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, pk: str) -> Response:
        self.get_object().cancel()
        return self.retrieve(request)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def resume(self, request: Request, pk: str) -> Response:
        self.get_object().resume()
        return self.retrieve(request)

    @extend_schema(responses=TrainingStepSerializer(many=True), filters=False)
    @action(detail=True)
    def steps(self, request: Request, pk: str) -> Response:
        """Each step's metrics. Step 0 has the base model's held-out score."""
        page = self.paginate_queryset(self.get_object().steps.select_related("example").defer("group"))
        return self.get_paginated_response(TrainingStepSerializer(page, many=True).data)


class CheckpointSerializer(serializers.ModelSerializer):
    agent = serializers.CharField()
    base = serializers.CharField(help_text="The same agent with the weights that the job started from.")
    result = serializers.DictField()

    class Meta:
        model = Checkpoint
        fields = ["id", "job", "agent", "base", "created", "result", "lineage"]


class CheckpointViewSet(viewsets.ReadOnlyModelViewSet):
    """Checkpoints, with their lineage and held-out scores."""

    queryset = Checkpoint.objects.select_related("agent", "base", "job")
    serializer_class = CheckpointSerializer

    @extend_schema(responses={(200, "application/zip"): OpenApiTypes.BINARY})
    @action(detail=True)
    def download(self, request: Request, pk: str) -> FileResponse:
        """The PEFT adapter directory, as a zip file."""
        try:
            return build_zip_response(self.get_object())
        except ConfigurationError as error:
            raise exceptions.NotFound(str(error)) from None


router = routers.SimpleRouter()
router.register("training/recipes", RecipeViewSet, "api-recipe")
router.register("training/jobs", TrainingJobViewSet, "api-training-job")
router.register("training/checkpoints", CheckpointViewSet, "api-checkpoint")
urlpatterns = router.urls
