"""The rating model: how a user would rate a product."""
