"""URL routes of the intervention pages."""

from django.urls import path

from parlour_evaluation.interventions import views

urlpatterns = [
    path("", views.list_interventions, name="interventions"),
    path("what-if/<slug:code>/<int:position>/", views.show_what_if_form, name="what-if"),
    path("<int:pk>/", views.show_intervention, name="intervention"),
    path("<int:pk>/<int:pair_id>/", views.show_pair, name="intervention-pair"),
    path("<int:pk>/<slug:action>/", views.handle_intervention_action, name="intervention-act"),
]
