"""Summarising older history to make room in the context."""
