"""Django app for blind rating studies: paired games, live games, raters and results."""
