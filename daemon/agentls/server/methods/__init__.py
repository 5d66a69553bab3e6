"""Thin handlers for our own methods. `router.py` imports each module, which registers them."""
