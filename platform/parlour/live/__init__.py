"""Live matches: table creation, step processing and WebSocket streaming."""
