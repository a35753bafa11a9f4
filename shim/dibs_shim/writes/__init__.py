"""Decisions, carried out as API calls."""
