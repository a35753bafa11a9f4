"""`dibs webhook`: admission of pods, their owners and the queue file. It calls no API."""
