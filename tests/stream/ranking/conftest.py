import pytest

from stream.ranking import ranker, relay


@pytest.fixture(autouse=True)
def _unhurried(monkeypatch):
    """So that a busy machine is not taken for a failing service."""
    monkeypatch.setattr(ranker, "POLL_S", 0.02)
    monkeypatch.setattr(ranker, "_PATIENCE_S", 60)
    monkeypatch.setattr(relay, "_CALL_TIMEOUT_S", 60)
