"""The configuration: read, validated and frozen before any work starts."""
