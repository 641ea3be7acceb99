"""The rating model: how a user would rate a product."""

from core.rating.bundle import RatingBundle
from core.rating.history import Rated
from core.rating.predictor import RatingPredictor, Recommended

__all__ = ["Rated", "RatingBundle", "RatingPredictor", "Recommended"]
