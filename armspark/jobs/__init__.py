"""The jobs, their registry, and the runner that every interface calls."""
