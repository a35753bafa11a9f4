"""The room that is kept for heads, and what later work may use beside it."""
