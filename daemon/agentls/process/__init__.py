"""Other programs: starting, sandboxing, reading and ending them."""
