# These tests compile Go programs, so they run only when they are named: `make operators`.
collect_ignore = ["operators"]
