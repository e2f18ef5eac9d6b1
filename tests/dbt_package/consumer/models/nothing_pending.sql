{{ config(post_hook=fsc_utils.if_data_call_function_v2('note_call', '{{this}}', {})) }}

select 1 as block where false
