{{ config(materialized='table', enabled=var('UPDATE_UDFS_AND_SPS', false)) }}

select utils.udf_hex_to_int('0xff') as amount
