"""The kinds of source that runs come from, behind one protocol."""
