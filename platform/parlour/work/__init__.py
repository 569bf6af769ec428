"""Background jobs, with recovery from lost broker messages and worker crashes."""
