"""Configuration files: YAML in, YAML out."""
