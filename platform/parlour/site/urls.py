"""URL patterns for the home page, the lobby, game rules, the health check and the API reference."""

from django.urls import path

from parlour.site import openapi, views

urlpatterns = [
    path("", views.show_home, name="home"),
    path("lobby/", views.show_lobby, name="lobby"),
    path("games/<slug:name>/", views.show_game_rules, name="game"),
    path("workers/", views.show_workers, name="workers"),
    path("healthz", views.check_health),
    path("api/v1/", openapi.show_api_reference, name="api"),
    path("api/v1/schema/", openapi.serve_openapi_schema, name="schema"),
]
