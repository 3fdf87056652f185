"""A repository on the Hugging Face Hub as the destination of a publication."""
