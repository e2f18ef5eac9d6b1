"""The one rule that names an asset: its place in the warehouse."""

RelationKey = tuple[str, ...]


def relation_key(database: str | None, schema: str | None, identifier: str) -> RelationKey:
    """Fold letter case and drop quotes, so that a source and the model behind it meet in one key."""
    parts = ((part or "").strip().strip('"`').lower() for part in (database, schema, identifier))
    return tuple(part for part in parts if part)


def dotted(key: RelationKey) -> str:
    return ".".join(key)
