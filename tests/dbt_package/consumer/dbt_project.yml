name: consumer
profile: analytics

on-run-start:
  - "{{ fsc_utils.create_udfs() }}"

models:
  consumer:
    +pre-hook: "{{ fsc_utils.set_query_tag() }}"

seeds:
  +post-hook: "{{ fsc_utils.if_data_call_function_v2('note_call', this, {}) }}"

vars:
  config:
    dev:
      API_INTEGRATION: dev_api
      EXTERNAL_FUNCTION_URI: dev.example.invalid/stage/
      ROLES: [analyst, loader]
    prod:
      API_INTEGRATION: prod_api
      EXTERNAL_FUNCTION_URI: https://prod.example.invalid
