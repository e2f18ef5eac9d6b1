"""`fsc audit`: how late GitHub's cron has been. It only reads."""
