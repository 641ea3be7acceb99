"""The content model: which of an ad's keywords attract a user, and which of its words matter."""

from core.content.bundle import ContentBundle
from core.content.predictor import SHOWN_KEYWORDS, AttendedWord, ContentPredictor, Keyword, Wording

__all__ = ["SHOWN_KEYWORDS", "AttendedWord", "ContentBundle", "ContentPredictor", "Keyword", "Wording"]
