"""Training and judging the rating model."""
