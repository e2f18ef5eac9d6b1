{{ config(
    post_hook=fsc_utils.if_data_call_function_v2(
        func='note_call',
        target='{{this.schema}}.{{this.identifier}}',
        params={
            'sql_source': '{{this.identifier}}',
            'limit': 10,
            'text': 'it\'s "$$"; \\ -- {{ 1 + 1 }} é',
        },
    ),
) }}

select 1 as block union all select 2
