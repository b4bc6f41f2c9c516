"""The covariance of the rows, given the SDs s[k] of the group terms and each row's own variance:

V = diag(own variance) + sum over k of s[k]^2 Z[k] Z[k]'.
"""
