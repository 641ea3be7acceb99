"""Users' clicks and ratings: from the input topics into the catalogue, and out again by user."""
