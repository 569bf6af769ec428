"""Django management package of the experiments app."""
