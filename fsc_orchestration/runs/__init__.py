"""Following dispatched runs to their end: polling, results, retries and cancels."""
