"""The usage accounts and the rest of the history, as they are kept in ConfigMaps."""
