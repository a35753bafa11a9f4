"""The fields that dibs reads from API objects. All others are skipped while parsing."""
