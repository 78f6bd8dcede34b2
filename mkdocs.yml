site_name: featsift
use_directory_urls: false  # so that the site opens from a folder
theme:
  font: false  # none is fetched
  features: [navigation.sections, content.code.copy]
markdown_extensions: [pymdownx.superfences, {toc: {permalink: true}}]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: {docstring_style: numpy, show_root_heading: true, show_root_full_path: false, show_source: false, show_bases: false}
nav:
  - index.md
  - Tutorials: [tutorials/tall.md, tutorials/cohort.md, tutorials/cluster.md]
  - Selecting: [choosing.md, default.md, input.md, scoring.md, your-model.md, migrating.md]
  - Kinds of problem: [fdr.md, few-rows.md, survival.md, objectives.md, time-series.md]
  - The result: [assessing.md, report.md, predicting.md, export.md, callbacks.md]
  - Long runs: [run-folder.md, cluster.md]
  - Methods: [default-rules.md, strategies.md, fuse.md, guided.md, surrogate.md, stages.md, rankers.md, embedded.md, reducers.md]
  - Reference: [reference.md, api.md, default-measured.md, benchmarks.md]
  - Contributing: [architecture.md, writing-a-strategy.md]
