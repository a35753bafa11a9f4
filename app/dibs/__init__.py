"""What people touch: the command line, the web pages, the simulator and the sandbox."""
