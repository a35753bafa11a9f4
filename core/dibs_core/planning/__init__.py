"""Looking ahead: ends, earmarks and preemption."""
