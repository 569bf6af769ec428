"""REST API for reports and the leaderboard, as JSON or as a table download."""

from django.db.models import QuerySet
from django.http import Http404
from django.http.response import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import permissions, routers, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from parlour.matches import repository
from parlour.matches.access import get_listed_matches
from parlour.matches.models import Match
from parlour_evaluation.reports.base import COMMON_OPTIONS, Report, ReportOptions, generate_report
from parlour_evaluation.reports.formats import FORMATS
from parlour_evaluation.reports.registry import REPORTS
from parlour_evaluation.reports.rendering import build_download_response
from parlour_games.engine import InvalidInputError

DOWNLOAD_PARAMETERS = [
    OpenApiParameter("table", description="With `file`, the table to download."),
    OpenApiParameter("file", enum=list(FORMATS), description="Download one table in this format."),
]
OPTION_PARAMETERS = [
    OpenApiParameter(name, description=info.description or "") for name, info in ReportOptions.model_fields.items()
]


def build_report_response(request: Request, report: Report, matches: QuerySet[Match]) -> HttpResponseBase:
    query = request.query_params
    generated_report = generate_report(report, matches, query)
    if "file" in query:
        return build_download_response(generated_report, query.get("table", ""), query["file"])
    return Response(generated_report.to_json(with_provenance=request.user.is_staff))


class Reports(viewsets.ViewSet):
    lookup_field = "name"

    @extend_schema(operation_id="reports_list", responses=OpenApiTypes.OBJECT)
    def list(self, request: Request) -> Response:
        """List the reports and the options that each accepts."""
        results = [
            {"name": report.name, "about": report.description, "takes": [*COMMON_OPTIONS, *report.option_names]}
            for report in REPORTS.values()
        ]
        return Response({"results": results})

    @extend_schema(
        parameters=[
            OpenApiParameter("name", location=OpenApiParameter.PATH, enum=[*REPORTS]),
            OpenApiParameter("collection", required=True, description="Its name."),
            *OPTION_PARAMETERS,
            *DOWNLOAD_PARAMETERS,
        ],
        responses=OpenApiTypes.OBJECT,
    )
    def retrieve(self, request: Request, name: str) -> HttpResponseBase:
        """Return a report on a collection, in the format of `parlour report --json`."""
        if name not in REPORTS:
            raise Http404
        collection = request.query_params.get("collection", "")
        if not collection or not collection.isprintable():
            raise InvalidInputError("Name a collection in the `collection` query parameter.")
        return build_report_response(request, REPORTS[name], repository.get_collection(collection).matches.all())


class Leaderboard(viewsets.ViewSet):
    permission_classes = (permissions.AllowAny,)

    @extend_schema(
        parameters=[*OPTION_PARAMETERS[: len(COMMON_OPTIONS)], *DOWNLOAD_PARAMETERS], responses=OpenApiTypes.OBJECT
    )
    def list(self, request: Request) -> HttpResponseBase:
        """Return the ratings for each side of a game, computed from the matches that you may list."""
        return build_report_response(request, REPORTS["leaderboard"], get_listed_matches(request.user))


router = routers.SimpleRouter()
router.register("reports", Reports, "api-report")
router.register("leaderboard", Leaderboard, "api-leaderboard")
urlpatterns = router.urls
