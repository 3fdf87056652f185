"""Reads formats through VTK's own readers, and checks for what those lose without a word."""
