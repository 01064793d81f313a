"""Searches of seeded random shapes, each beside its best peer."""
