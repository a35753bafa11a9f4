"""Where the login's key is kept and how it is sent, for the server and the commands alike."""

SECRET, FIELD = "dibs-login", "key"
KEY_HEADER = "Dibs-Key"
CHALLENGE_HEADER = "Dibs-Login"
"""On a refusal, the namespace of the Secret."""


def secret_path(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/secrets/{SECRET}"
