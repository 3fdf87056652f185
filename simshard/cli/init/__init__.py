"""What `simshard init` finds in a folder of runs, and the configuration that it writes."""
