"""The reader of Exodus II files."""
