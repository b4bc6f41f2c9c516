"""What a prior was worth to a study: in precision, in conflict and in prediction."""
