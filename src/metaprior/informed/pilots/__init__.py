"""Carry a pilot study into the main study, and say what that was worth.

1. `pilot_priors`: the pilot's draws become a `normal_mixture`, widened by how the level may vary
   `between_studies`. With its `study_design` and a `translation`, that is the `pilot_summary`.
2. `matching`: which of the main study's coefficients the pilot estimated, and in the same units.
3. `joint_prior`: those as a prior, under which `informed_model` fits the main study.
4. `worth`: the main study with that prior and without it.
"""
