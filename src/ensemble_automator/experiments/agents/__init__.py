"""Runs on a Gymnasium environment: an expert drives, and agents stopped early are judged against its actions."""
