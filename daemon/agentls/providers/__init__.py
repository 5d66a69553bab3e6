"""Model APIs: pure request builders and stream parsers behind one HTTP client."""
