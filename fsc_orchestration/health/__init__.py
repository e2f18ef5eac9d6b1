"""What is wrong, if anything, judged from the ledger."""
