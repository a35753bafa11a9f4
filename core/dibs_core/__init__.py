"""The scheduling core: facts in, decisions out. It has no I/O, clock or knowledge of Kubernetes."""
