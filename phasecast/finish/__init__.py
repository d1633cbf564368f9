"""Finish times: one estimator, for live applications and for event logs."""
