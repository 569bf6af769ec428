"""Django management package of the reports app."""
