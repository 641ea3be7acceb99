"""Every choice that training the content model makes, with its default."""

from core.settings.sections import Section


class ContentRecipe(Section, frozen=True):
    epochs: int = 20
