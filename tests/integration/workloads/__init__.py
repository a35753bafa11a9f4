"""A package, so that its tests can share one dibs and one set of CRDs, which end with the last of them."""
