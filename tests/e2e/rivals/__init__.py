"""docs/translating.md, run: the same packets through another tool and through weir."""
