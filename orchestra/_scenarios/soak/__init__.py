"""Load for a long time, watched for leaks, corruption and drift."""
