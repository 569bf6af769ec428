"""URL routes of the experiment pages."""

from django.urls import path

from parlour_evaluation.experiments import views

urlpatterns = [
    path("", views.list_experiments, name="experiments"),
    path("new/", views.show_experiment_form, name="experiment-new"),
    path("<int:pk>/", views.show_experiment, name="experiment"),
    path("<int:pk>/progress/", views.poll_experiment_progress, name="experiment-progress"),
    path("<int:pk>/<slug:action>/", views.handle_experiment_action, name="experiment-act"),
]
