"""Statistics for rating studies, independent of Django.

SciPy is imported lazily, so that the site starts without loading it.
"""
