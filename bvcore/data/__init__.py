"""Examples: fetching and checking them, and dividing them among models."""
