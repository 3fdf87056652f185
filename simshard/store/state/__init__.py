"""What `.simshard/` records between ingests. It stays local, and is never published."""
