"""URL patterns for the archive and the match pages."""

from django.urls import path

from parlour.site import match_views

urlpatterns = [
    path("", match_views.list_matches, name="archive"),
    path("<slug:code>/", match_views.show_match, name="match"),
    path("<slug:code>/board/", match_views.show_replay_board, name="replay-board"),
    path("<slug:code>/analysis/", match_views.show_analysis, name="analysis"),
    path("<slug:code>/decisions/", match_views.list_decisions, name="decisions"),
    path("<slug:code>/decisions/<int:index>/", match_views.show_decision_call, name="decision-call"),
]
