{{ config(post_hook="{{ fsc_utils.if_data_call_function_v2('note_call', this, {'sql_source': this.identifier}) }}") }}

select 1 as block
