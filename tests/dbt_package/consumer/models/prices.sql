{{ config(materialized='table') }}

select {{ ref('with_tax') }}(100) as usual, {{ ref('with_tax') }}(100, 0.05) as reduced
