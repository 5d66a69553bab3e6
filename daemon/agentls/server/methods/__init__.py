"""Thin handlers for our own methods. Every module here is loaded at start."""
