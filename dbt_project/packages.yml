packages:
  - local: fsc_utils
  - local: fsc_views
