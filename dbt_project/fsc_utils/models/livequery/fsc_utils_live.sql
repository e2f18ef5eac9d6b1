{{ config(materialized='livequery', tags=['core'], enabled=fsc_utils.is_on('UPDATE_UDFS_AND_SPS')) }}

{% if fsc_utils.livequery_is_asked_for() %}
{% set settings = fsc_utils.livequery_settings() %}
{% set service = settings.EXTERNAL_FUNCTION_URI.removeprefix('https://').rstrip('/') %}

{# Granted to nobody: the service trusts user_id, so only the wrappers may fill it in. #}
{{ fsc_utils.create_missing_schema('_live') }}

create or replace external function _live.udf_api(
    method varchar, url varchar, headers object, data variant, user_id varchar, secret_name varchar
)
returns variant
volatile
api_integration = {{ settings.API_INTEGRATION }}
as {{ fsc_utils.text_literal('https://' ~ service ~ '/udf_api') }};

{% set send = this.database ~ '._live.udf_api(%s, url, %s, %s, current_user(), %s)' %}
{% set json_headers = "object_construct('Content-Type', 'application/json')" %}
{% set nothing = 'to_variant(object_construct())' %}
{{ fsc_utils.publish_functions('live', 'udf_api', [
    (
        'method varchar, url varchar, headers object, data variant, secret_name varchar',
        send | format('method', 'headers', 'data', 'secret_name'),
    ),
    ('method varchar, url varchar, headers object, data variant', send | format('method', 'headers', 'data', "''")),
    ('url varchar, data variant, secret_name varchar', send | format("'POST'", json_headers, 'data', 'secret_name')),
    ('url varchar, data variant', send | format("'POST'", json_headers, 'data', "''")),
    ('url varchar, secret_name varchar', send | format("'GET'", 'object_construct()', nothing, 'secret_name')),
    ('url varchar', send | format("'GET'", 'object_construct()', nothing, "''")),
]) }}
{% endif %}
