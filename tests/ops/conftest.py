from tests.testing.registering import register

__all__ = ["register"]
