"""Users' text, made safe for a terminal."""


def printable(text: str) -> str:
    """Control characters are spelt out, so that a name cannot steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
