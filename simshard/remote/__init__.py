"""Publication to the Hugging Face Hub."""
