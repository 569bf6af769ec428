"""REST API endpoints for agents and their trials."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import Http404
from drf_spectacular.utils import extend_schema
from rest_framework import permissions, routers, serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from parlour.accounts.access import IsAdmin, IsResearcher
from parlour.agents import editing
from parlour.agents.models import Agent, Trial
from parlour_games.registry import GAMES


class AgentSerializer(serializers.ModelSerializer):
    name = serializers.SlugField(max_length=100)
    kind = serializers.CharField(read_only=True)
    config = serializers.DictField(required=False, help_text="The settings to change. Only researchers can read them.")
    copy_of = serializers.SlugField(write_only=True, required=False, help_text="An agent to start a new one from.")

    class Meta:
        model = Agent
        fields = ["name", "about", "kind", "open_to_visitors", "created", "config", "copy_of"]
        read_only_fields = ["created"]
        validators: list[Any] = []  # `Agent.clean` checks that the name is unique.

    def to_representation(self, agent: Agent) -> dict[str, Any]:
        user, data = self.context["request"].user, super().to_representation(agent)
        if not user.is_staff:
            del data["config"]
        elif not user.is_superuser:
            data["config"] = agent.public_config
        return data

    def create(self, fields: dict[str, Any]) -> Agent:
        source_name = fields.get("copy_of")
        agent = editing.copy_agent(Agent.objects.get_by_name(source_name)) if source_name else Agent(config={})
        return self.update(agent, fields)

    def update(self, agent: Agent, fields: dict[str, Any]) -> Agent:
        model_fields = {name: value for name, value in fields.items() if name not in ("config", "copy_of")}
        try:
            editing.apply_agent_changes(self.context["request"].user, agent, model_fields, fields.get("config", {}))
        except ValidationError as error:
            raise serializers.ValidationError(serializers.as_serializer_error(error)) from None
        agent.save()
        return agent


class TrialSerializer(serializers.ModelSerializer):
    game = serializers.ChoiceField(list(GAMES), default="avalon")

    class Meta:
        model = Trial
        fields = ["game", "state", "error", "decisions", "created"]
        read_only_fields = ["state", "error", "decisions", "created"]


class AgentsViewSet(viewsets.ModelViewSet):
    """The agents that you may seat. Researchers add and change them; only admins choose models and endpoints."""

    queryset = Agent.objects.none()
    serializer_class = AgentSerializer
    http_method_names = ["get", "post", "patch", "delete", "head", "options"]
    lookup_field = "name"

    def get_queryset(self) -> QuerySet[Agent]:
        return Agent.objects.available_to(self.request.user)

    def get_permissions(self) -> list[permissions.BasePermission]:
        if self.action in ("list", "retrieve"):
            return [permissions.AllowAny()]
        return [IsAdmin() if self.action == "destroy" else IsResearcher()]

    def perform_destroy(self, agent: Agent) -> None:
        editing.delete_agent(agent)

    @extend_schema(request=TrialSerializer, responses=TrialSerializer)
    @action(detail=True, methods=["get", "post"])
    def trial(self, request: Request, name: str) -> Response:
        """POST queues a trial of the agent on a few sample decisions. GET returns the latest trial."""
        agent = self.get_object()
        if request.method == "POST":
            serializer = TrialSerializer(data=request.data)
            serializer.is_valid(raise_exception=True)
            trial = Trial.create_and_enqueue(agent, GAMES[serializer.validated_data["game"]])
            return Response(TrialSerializer(trial).data, status.HTTP_202_ACCEPTED)
        if latest_trial := agent.trials.last():
            return Response(TrialSerializer(latest_trial).data)
        raise Http404("This agent has not been tried.")


router = routers.SimpleRouter()
router.register("agents", AgentsViewSet, "api-agent")
urlpatterns = router.urls
