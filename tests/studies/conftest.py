from tests.agents.conftest import endpoint, tiny

__all__ = ["endpoint", "tiny"]
