"""From a posterior to the prior for a new study, each study's true value, and forecasts."""
