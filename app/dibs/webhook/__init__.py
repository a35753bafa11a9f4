"""`dibs webhook`: admission of pods, their owners, their resizes and the queue file."""
