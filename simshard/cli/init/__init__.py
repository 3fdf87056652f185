"""Surveys a folder of runs and writes its first configuration, for `simshard init`."""
