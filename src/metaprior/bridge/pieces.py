from metaprior.priors.distributions.pieces import DEEPEST_VALLEY, WHOLE, Choice, piece, pieces_of  # noqa: F401 TEMPORARY
