from decimal import Context, Decimal
from functools import reduce

# Wide enough for sums of 256-bit amounts, which no warehouse number type is.
EXACT = Context(prec=200)


def total(amounts):
    return format(reduce(EXACT.add, map(Decimal, amounts.dropna()), Decimal(0)), "f")


def model(dbt, session):
    dbt.config(materialized="table", packages=["pandas"])
    source = dbt.ref("token_transfers")
    transfers = source.to_pandas() if hasattr(source, "to_pandas") else source.df()
    # Snowflake keeps the case of a frame's columns, and only capitals can be queried without quotes.
    by_token = transfers.rename(columns=str.upper).groupby("TOKEN_ADDRESS", as_index=False)
    return by_token.agg(TRANSFERS=("LOG_INDEX", "size"), TOTAL_AMOUNT=("AMOUNT", total))
