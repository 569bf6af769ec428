"""Operations: backups, process supervision, scheduling and deployment checks."""
