{{ config(
    materialized='udf',
    parameter_list='amount number(18, 2), rate number(4, 2) default 0.20',
    description="Adds the buyer's tax.",
    docs=fsc_utils.docs_colour('udf'),
) }}

amount * (1 + rate); -- before any discount
