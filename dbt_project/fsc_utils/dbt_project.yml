name: fsc_utils
version: "0.1.0"
require-dbt-version: ">=1.11.0"
