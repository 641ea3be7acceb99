import numpy as np

from core.rating.history import history_of, keys_of


def predict(predictor, ratings, items):
    """How the user who gave these ratings, in any order, would rate each item next."""
    return predictor.predict_each(history_of(ratings).take(np.zeros(len(items), int)), keys_of(items))
