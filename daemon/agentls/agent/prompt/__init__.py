"""What the model reads: instructions and history."""
