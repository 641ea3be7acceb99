"""The settings of the catalogue."""

from core.settings.sections import Name, Section


class Catalogue(Section, frozen=True):
    group: Name = "clickwake.catalogue"
