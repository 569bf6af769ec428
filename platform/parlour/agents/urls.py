"""URL patterns for agents."""

from django.urls import path

from parlour.agents import views

urlpatterns = [
    path("", views.list_agents, name="agents"),
    # A slug cannot contain "+", so these paths cannot collide with an agent's name.
    path("+new/", views.edit_agent, name="new-agent"),
    path("+deleted/<int:pk>/", views.show_agent, name="deleted-agent"),
    path("<slug:name>/", views.show_agent, name="agent"),
    path("<slug:name>/edit/", views.edit_agent, name="edit-agent"),
    path("<slug:name>/copy/", views.edit_agent, {"copy": True}, name="copy-agent"),
    path("<slug:name>/delete/", views.delete_agent, name="delete-agent"),
    path("<slug:name>/trial/", views.start_or_show_trial, name="agent-trial"),
]
