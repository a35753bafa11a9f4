"""`dibs check`: finds mistakes in queue files and manifests, without a cluster."""
