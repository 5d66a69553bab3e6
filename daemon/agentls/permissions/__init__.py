"""Decides what a tool may do. It looks at files and asks git, and changes nothing."""
