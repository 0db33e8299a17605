"""What a run reports: findings, fixes, reports and errors. All of it is plain data."""
