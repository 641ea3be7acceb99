"""Answers at bid time: the best ads for a user, within a deadline."""

from stream.ranking.ranker import Ranker

__all__ = ["Ranker"]
