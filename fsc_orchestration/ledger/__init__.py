"""Our database: every slot and what became of it, switches, and incidents."""
