"""What the core remembers beyond the pods that exist. It outlasts the books, and the shim stores it."""
