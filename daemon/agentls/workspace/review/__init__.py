"""What sessions changed in files, and keeping or taking back any part of it."""
