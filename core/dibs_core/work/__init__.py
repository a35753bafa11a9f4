"""Applications, their gangs, and the asks that wait."""
