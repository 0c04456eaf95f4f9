"""The plan, and what is worked out from one."""
