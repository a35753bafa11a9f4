"""What `dibs hold`, `dibs boost` and `dibs release` do."""
