packages:
  - local: fsc_utils
