- id: fsc-check
  name: Check the workflow schedules
  description: Finds mistakes in the schedules CSV, and where it disagrees with the workflow files.
  entry: fsc check
  language: python
  language_version: python3.14
  # A change to a workflow can break a row, so the whole repo is checked whichever file changed.
  pass_filenames: false
  files: (^|/)(github_actions__workflows\.csv|fsc\.toml)$|^\.github/
