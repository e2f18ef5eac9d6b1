{{ config(
    materialized='procedure_output',
    docs=fsc_utils.docs_colour('procedure_output'),
    meta={'output_select': 'row_count as transfers'},
) }}

call {{ ref('row_count') }}('{{ ref('token_transfers') }}')
