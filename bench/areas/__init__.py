"""One module for each area. Each is imported, and its `@benchmark` functions run."""
