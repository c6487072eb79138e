"""The models that attacks are scored against."""
