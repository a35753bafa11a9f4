"""`dibs demo`: the two-jobs example on the sandbox, start to finish."""
