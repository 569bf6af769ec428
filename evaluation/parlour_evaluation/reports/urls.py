"""URL routes of the report pages and the leaderboard."""

from django.urls import path

from parlour_evaluation.reports import views

urlpatterns = [
    path("leaderboard/", views.show_leaderboard, name="leaderboard"),
    path("reports/", views.list_report_collections, name="reports"),
    path("reports/<int:pk>/<slug:name>/", views.show_report, name="report"),
]
