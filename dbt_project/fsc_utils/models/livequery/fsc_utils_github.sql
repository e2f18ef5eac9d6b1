{{ config(materialized='livequery', tags=['github'], enabled=fsc_utils.is_on('UPDATE_UDFS_AND_SPS')) }}
-- depends_on: {{ ref('fsc_utils', 'fsc_utils_live') }}

{% if fsc_utils.livequery_is_asked_for() %}
{% set settings = fsc_utils.livequery_settings() %}
{% set api = settings.get('GITHUB_API_URL', 'https://api.github.com').rstrip('/') %}

{# The service replaces {TOKEN} from the named secret, so no token passes through Snowflake. #}
{% set dispatch %}
{{ this.database }}.live.udf_api(
    'POST',
    {{ fsc_utils.text_literal(api) }} || '/repos/' || owner || '/' || repo || '/actions/workflows/' || workflow || '/dispatches',
    object_construct('Authorization', 'Bearer {TOKEN}', 'Accept', 'application/vnd.github+json'),
    to_variant(coalesce(body, object_construct('ref', {{ fsc_utils.text_literal(settings.get('GITHUB_REF', 'main')) }}))),
    {{ fsc_utils.text_literal(settings.get('GITHUB_SECRET_NAME', 'github')) }}
)
{% endset %}
{{ fsc_utils.publish_functions('github_actions', 'workflow_dispatches', [
    ('owner varchar, repo varchar, workflow varchar, body object', dispatch),
]) }}
{% endif %}
