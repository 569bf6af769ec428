"""The root URL configuration."""

from django.urls import include, path

urlpatterns = [
    path("", include("parlour.site.urls")),
    path("", include("parlour.site.account_urls")),
    path("", include("parlour.live.urls")),
    path("matches/", include("parlour.site.match_urls")),
    path("agents/", include("parlour.agents.urls")),
    path("api/v1/", include("parlour.agents.api")),
    path("experiments/", include("parlour_evaluation.experiments.urls")),
    path("api/v1/", include("parlour_evaluation.experiments.api")),
    path("interventions/", include("parlour_evaluation.interventions.urls")),
    path("api/v1/", include("parlour_evaluation.interventions.api")),
    path("", include("parlour_evaluation.reports.urls")),
    path("api/v1/", include("parlour_evaluation.reports.api")),
    path("", include("parlour_evaluation.studies.urls")),
    path("api/v1/", include("parlour_evaluation.studies.api")),
    path("training/", include("parlour_training.jobs.urls")),
    path("api/v1/", include("parlour_training.jobs.api")),
    path("api/v1/", include("parlour.accounts.api")),
    path("api/v1/", include("parlour.site.match_api")),
    path("api/v1/", include("parlour.live.api")),
]
