"""Every choice that training the rating model makes, with its default."""

from core.settings.sections import Section


class RatingRecipe(Section, frozen=True):
    epochs: int = 20
