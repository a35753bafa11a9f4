"""The scheduler's state as people see it. Views only read, and feed the commands, REST and the dashboard."""
