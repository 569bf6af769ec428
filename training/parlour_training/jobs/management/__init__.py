"""Django management package of the training app."""
