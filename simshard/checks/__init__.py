"""What a run and a parameter table must satisfy."""
