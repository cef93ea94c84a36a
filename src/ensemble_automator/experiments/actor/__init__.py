"""Trains the actor that orders the edits of the equation search."""
