"""Runs at a URL: their listing, the local folders that stand for it, and what is fetched."""
