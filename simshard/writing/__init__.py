"""Turns samples into verified shards: parts, planning, packing and the read-back."""
