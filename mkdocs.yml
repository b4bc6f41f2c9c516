site_name: metaprior
site_description: Turn past studies into the prior for the next one.
theme:
  name: readthedocs
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions:
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            members_order: source
nav:
  - Start: index.md
  - Tutorials:
      - Baltic herring: herring.md
      - Related species: offspring.md
      - A pilot study: pilot.md
      - An eDNA survey: edna.md
      - Coming from R: coming-from.md
  - Bring studies:
      - Files: files.md
      - Effect sizes: effect-sizes.md
      - The registry: registry.md
      - FishBase: fishbase.md
      - Many groups of studies: many.md
      - Expert knowledge: elicit.md
  - Use a prior:
      - Checks and the report: checks.md
      - Plots: plots.md
      - Approximate, weigh and update: approximate.md
      - In Bambi: informed-model.md
      - In other programs: export.md
      - Plan a study: planning.md
  - Methods:
      - The model: model.md
      - Priors for tau: tau.md
      - Accuracy: accuracy.md
      - Speed: speed.md
  - Reference:
      - Formulas: formula.md
      - Correlated studies: correlated.md
      - Command line: cli.md
      - API: api.md
      - Architecture: architecture.md
