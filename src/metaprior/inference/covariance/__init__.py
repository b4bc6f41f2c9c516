"""The covariance of the rows."""
