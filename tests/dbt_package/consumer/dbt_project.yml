name: consumer
profile: analytics

on-run-start:
  - "{{ fsc_utils.create_udfs() }}"

vars:
  config:
    dev:
      API_INTEGRATION: dev_api
      EXTERNAL_FUNCTION_URI: dev.example.invalid/stage/
      ROLES: [analyst, loader]
    prod:
      API_INTEGRATION: prod_api
      EXTERNAL_FUNCTION_URI: https://prod.example.invalid
