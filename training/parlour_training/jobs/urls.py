"""URL patterns of the training pages."""

from django.urls import path

from parlour_training.jobs import sweep_views, views

urlpatterns = [
    path("", views.list_jobs, name="training"),
    path("new/", views.create_job, name="new-training-job"),
    path("compare/", views.compare_jobs, name="compare-training"),
    path("jobs/<int:pk>/", views.show_job, name="training-job"),
    path("jobs/<int:pk>/group/", views.show_group, name="training-group"),
    path("jobs/<int:pk>/cancel/", views.control_job, {"action": "cancel"}, name="cancel-training"),
    path("jobs/<int:pk>/resume/", views.control_job, {"action": "resume"}, name="resume-training"),
    path("jobs/<int:pk>/delete/", views.delete_job, name="delete-training-job"),
    path("sweeps/<int:sweep>/", sweep_views.show_sweep, name="training-sweep"),
    path("sweeps/<int:sweep>/cancel/", sweep_views.control_sweep, {"action": "cancel"}, name="cancel-sweep"),
    path("sweeps/<int:sweep>/resume/", sweep_views.control_sweep, {"action": "resume"}, name="resume-sweep"),
    path("checkpoints/<int:pk>/", views.show_checkpoint, name="checkpoint"),
    path("checkpoints/<int:pk>/download/", views.download_checkpoint, name="download-checkpoint"),
]
