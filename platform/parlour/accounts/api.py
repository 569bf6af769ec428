"""REST API endpoints for authentication tokens and user roles."""

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, mixins, permissions, routers, serializers, views, viewsets
from rest_framework.authtoken.models import Token
from rest_framework.request import Request
from rest_framework.response import Response

from parlour.accounts.access import IsAdmin
from parlour.accounts.forms import LoginForm
from parlour.accounts.guests import create_guest_user
from parlour.accounts.models import User


class TokenSerializer(serializers.Serializer):
    username = serializers.CharField(write_only=True, required=False, help_text="Leave out to play as a visitor.")
    password = serializers.CharField(write_only=True, required=False, trim_whitespace=False)
    token = serializers.CharField(read_only=True, source="key")


class TokenView(views.APIView):
    """Return a token for an account, or for a new visitor. Send it as `Authorization: Token ...`."""

    authentication_classes = ()
    permission_classes = (permissions.AllowAny,)

    @extend_schema(request=TokenSerializer, responses={201: TokenSerializer})
    def post(self, request: Request) -> Response:
        serializer = TokenSerializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        if serializer.validated_data:
            form = LoginForm(request._request, serializer.validated_data)
            if not form.is_valid():
                raise exceptions.ValidationError(dict(form.errors))
            user = form.get_user()
        else:
            user = create_guest_user(request)
        return Response(TokenSerializer(Token.objects.get_or_create(user=user)[0]).data, status=201)


class AccountSerializer(serializers.ModelSerializer):
    role = serializers.ChoiceField(User.Role.choices)

    class Meta:
        model = User
        fields = ["id", "username", "role"]
        read_only_fields = ["username"]

    def update(self, instance: User, validated_data: dict) -> User:
        if instance == self.context["request"].user:
            raise exceptions.ValidationError({"role": "Another admin has to change your role."})
        instance.set_role(validated_data.get("role", instance.role))
        return instance


class AccountViewSet(mixins.UpdateModelMixin, viewsets.ReadOnlyModelViewSet):
    """Accounts and their roles. For admins."""

    queryset = User.objects.filter(is_guest=False).order_by("username")
    serializer_class = AccountSerializer
    permission_classes = (IsAdmin,)
    filterset_fields = ["username"]
    http_method_names = ["get", "patch"]


router = routers.SimpleRouter()
router.register("people", AccountViewSet)
urlpatterns = [path("tokens/", TokenView.as_view()), *router.urls]
