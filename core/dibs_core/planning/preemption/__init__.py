"""Who may evict whom, and the search for victims."""
