"""URL patterns for live tables."""

from django.urls import path

from parlour.live import views

urlpatterns = [
    path("play/", views.start_quick_game, name="play"),
    path("tables/new/", views.show_table_form, name="new-table"),
    path("tables/<slug:code>/news/", views.poll_waiting_room, name="waiting-news"),
    path("tables/<slug:code>/join/", views.handle_join, name="join"),
    path("tables/<slug:code>/ready/", views.handle_ready, name="ready"),
    path("tables/<slug:code>/remove/", views.handle_remove_players, name="remove"),
    path("tables/<slug:code>/fill/", views.handle_fill_with_bots, name="fill"),
    path("tables/<slug:code>/leave/", views.handle_leave, name="leave"),
    path("tables/<slug:code>/return/", views.handle_reclaim_seat, name="come-back"),
    path("tables/<slug:code>/answer/", views.handle_move, name="answer"),
    path("tables/<slug:code>/notes/", views.handle_save_notes, name="notes"),
    path("tables/<slug:code>/guess/", views.handle_identity_guess, name="guess"),
]
