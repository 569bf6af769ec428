"""Statistical reports on stored matches. Each is a `base.Report`, listed in `registry.REPORTS`."""
