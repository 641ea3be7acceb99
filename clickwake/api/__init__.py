"""The HTTP API: ranking, the catalogue, privacy requests, and the console that calls them."""
